"""The `pulmonode` command. Each command imports what it needs, so that --help is quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dicom_node.config.errors import UserError
from worker import __version__
from worker.runtime import process_tuning

if TYPE_CHECKING:
    from worker.protocol.options import Options

app = typer.Typer(
    help="Finds lung nodules in chest CT and sends the results to the PACS. Research software.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Config = Annotated[
    Path | None,
    typer.Option(metavar="FILE", envvar="PULMONODE_CONFIG", help="Default: pulmonode.toml, if there is one."),
]
Method = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="default, riccardi, armato, magic5, alilou, firmino, magic5-147 or matched-filter.",
    ),
]
Data = Annotated[
    Path, typer.Argument(metavar="DATA", exists=True, file_okay=False, help="Scans with their labels.")
]
Confidence = Annotated[
    float | None,
    typer.Option(
        metavar="0..1",
        help="Report marks of every size from this confidence up. Default: a threshold that falls with size.",
    ),
]
Models = Annotated[
    Path | None, typer.Option(metavar="DIR", exists=True, file_okay=False, help="A site's own weights.")
]
Out = Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="Where to write.")]


@contextmanager
def user_errors() -> Iterator[None]:
    """Print a `UserError` without a traceback, and exit with 1."""
    try:
        yield
    except UserError as error:
        typer.echo(str(error), err=True)
        raise typer.Exit(1) from None


def _options(**chosen: Any) -> "Options":
    from worker.protocol.options import Options

    try:
        return Options(**{name: value for name, value in chosen.items() if value is not None})
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"pulmonode {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Prepare the process for any command."""
    process_tuning.limit_library_threads()


@app.command()
def demo(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", exists=True, help="DICOM to send. Default: a phantom.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Exit once the results are back.")] = False,
) -> None:
    """Send a study through the real service to a stand-in PACS."""
    from dicom_node.demo.tour import run

    with user_errors():
        raise typer.Exit(run(folder, once))


@app.command()
def analyze(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH", exists=True, help="A DICOM file, a ZIP archive, or a folder of any depth."
        ),
    ],
    out: Out,
    prior: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            exists=True,
            help="An earlier CT of the patient, like PATH. May be repeated.",
        ),
    ] = None,
    method: Method = None,
    min_confidence: Confidence = None,
    guideline: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="auto (default), fleischner, lung-rads, bts or oncology."),
    ] = None,
    models: Models = None,
    stages: Annotated[bool, typer.Option("--stages", help="Also write a picture of each stage.")] = False,
) -> None:
    """Analyse studies on disk, with no services.

    Exits with 3 if any study was not analysed, or none was found.
    """
    options = _options(method=method, min_confidence=min_confidence, guideline=guideline, models=models)
    process_tuning.defer_garbage_collection()
    from worker.local.analyze import run

    raise typer.Exit(run(path, out, options, stages, prior or ()))


@app.command()
def init(
    config: Annotated[Path, typer.Option(metavar="FILE", help="Where to write.")] = Path("pulmonode.toml"),
) -> None:
    """Write a commented configuration."""
    from dicom_node.config.loading import write_template

    with user_errors():
        write_template(config)
    typer.echo(f"Wrote {config}. Fill in your PACS, then run: pulmonode check --config {config}")


@app.command()
def check(config: Config = None) -> None:
    """Test the configuration against the PACS, the broker and the disk."""
    from dicom_node.admin.check import run
    from dicom_node.config.loading import load

    with user_errors():
        raise typer.Exit(0 if run(load(config), typer.echo) else 1)


@app.command()
def serve(config: Config = None) -> None:
    """Run the node, its broker and its local workers."""
    from dicom_node.config.loading import load

    with user_errors():
        settings = load(config)
        from dicom_node import service

        service.serve(settings)


@app.command()
def worker(config: Config = None) -> None:
    """Run more workers, on any machine."""
    from dicom_node.config.loading import load
    from dicom_node.schedule import worker_config

    with user_errors():
        setup = worker_config.separate(load(config))
    from worker.tasks import run

    raise typer.Exit(run(setup))


@app.command()
def status(
    config: Config = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print what /api/status returns.")] = False,
) -> None:
    """Show the queue and the health of the running node.

    Exits with 1 if there is none, and with 3 if it is not working.
    """
    from dicom_node.admin import terminal
    from dicom_node.admin.status import Health
    from dicom_node.config.loading import load

    with user_errors():
        found = terminal.status(load(config))
    typer.echo(found.model_dump_json(indent=2) if as_json else "\n".join(terminal.lines(found)))
    raise typer.Exit(3 if found.health is Health.FAILING else 0)


@app.command()
def invite(name: Annotated[str, typer.Argument(metavar="NAME")], config: Config = None) -> None:
    """Print a link that sets a user's password on the running node.

    A new name becomes an administrator.
    """
    from dicom_node.admin import terminal
    from dicom_node.config.loading import load

    with user_errors():
        typer.echo(terminal.invite(load(config), name))


@app.command()
def backup(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that does not exist yet.")],
    config: Config = None,
) -> None:
    """Copy the ledger and the files that it names. The node may be running."""
    from dicom_node.config.data_directory import DataDirectory
    from dicom_node.config.loading import load
    from dicom_node.spool.backup import backup

    with user_errors():
        count = backup(DataDirectory(load(config).data_dir), folder.absolute())
    typer.echo(f"Copied the ledger and {count:,} files to {folder}.")


@app.command()
def export(
    folder: Annotated[
        Path, typer.Argument(metavar="DATA", file_okay=False, help="A data folder, new or not.")
    ],
    split: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Put all in this split. Default: train or validation, by patient."),
    ] = None,
    fetch: Annotated[
        bool, typer.Option("--fetch", help="Have the running node fetch images that it no longer holds.")
    ] = False,
    config: Config = None,
) -> None:
    """Write the signed studies, without identifying attributes, for evaluate and train.

    Exits with 3 if any was left out.
    """
    from dicom_node.config.loading import load
    from dicom_node.export.command import run

    with user_errors():
        raise typer.Exit(run(load(config), folder.absolute(), split and split.strip(), fetch, typer.echo))


@app.command()
def evaluate(
    data: Data,
    split: Annotated[str, typer.Option(metavar="NAME", help="Which patients, such as validation.")],
    out: Out,
    method: Method = None,
    min_confidence: Confidence = None,
    models: Models = None,
) -> None:
    """Measure detection and outlines against the reference."""
    options = _options(method=method, min_confidence=min_confidence, models=models)
    from worker.training.evaluate import run

    raise typer.Exit(run(data, split, out, options))


@app.command()
def cut(data: Data) -> None:
    """Add to DATA the cubes round its whole scans' nodules, for train and evaluate."""
    from worker.training.cut import run

    raise typer.Exit(run(data))


@app.command()
def train(
    data: Data,
    out: Out = Path("pulmonode-training"),
    method: Method = None,
    effort: Annotated[float, typer.Option(min=0.001, help="Share of the full training length.")] = 1.0,
) -> None:
    """Rebuild the shipped models, or train a site's own."""
    options = _options(method=method)
    with user_errors():
        try:
            from worker.training.train import run
        except ModuleNotFoundError as error:
            raise UserError(f'Training needs {error.name}. In the checkout: pip install ".[train]"') from None
    raise typer.Exit(run(data, out, effort, options.method))

"""Templates, and the static files that they use. Every value is escaped; no template says otherwise."""

from datetime import datetime
from functools import cache
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.staticfiles import StaticFiles

from dicom_node.admin import accounts, words
from dicom_node.admin.study_detail import Event
from dicom_node.ledger.states import SETTLED
from dicom_node.web.auth import credentials
from dicom_node.web.auth.access import Principal, Right
from worker import __version__
from worker.protocol.findings import AnalysisStatus

MOUNTS = {
    "/static/fonts": StaticFiles(directory=str(files("worker.results.pictures") / "fonts")),
    "/static": StaticFiles(directory=Path(__file__).with_name("static")),
}


def render(
    request: Request, page: str, who: Principal | None = None, status_code: int = 200, **values: Any
) -> Response:
    """Fill a page's template with `values`, and with what every page needs to know of its reader."""
    node = request.app.state.node
    html = (
        load_templates()
        .get_template(f"{page}.html")
        .render(
            page=page,
            who=who,
            viewer=who and Right.VIEW in who.rights,
            administrator=who and Right.ADMINISTER in who.rights,
            csrf_token=credentials.csrf_token(credentials.session_secret(request)) if who else "",
            url=request.url,
            settings=node.settings,
            now=node.ledger.clock(),
            **values,
        )
    )
    return HTMLResponse(html, status_code)


def _person(name: str) -> str:
    """Write Family^Given^Middle as "Family, Given Middle", with each script's spelling in turn."""
    spellings = []
    for spelling in filter(None, name.split("=")):
        family, *others = spelling.split("^")
        spellings.append(", ".join(filter(None, [family.strip(), " ".join(" ".join(others).split())])))
    return " · ".join(filter(None, spellings)) or "No name"


def _runs(timeline: list[Event]) -> list[tuple[Event, int]]:
    """Merge each event that repeats at once into one, with a count."""
    runs = (list(run) for _, run in groupby(timeline, lambda event: (event.text, event.at.timestamp() // 60)))
    return [(run[-1], len(run)) for run in runs]


@cache
def load_templates() -> Environment:
    """Compile all the templates at once, so that no page is slow on its first visit."""
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(
        duration=words.duration,
        size=words.size,
        counted=words.counted,
        sentence=words.sentence,
        moment=datetime.fromisoformat,
        person=_person,
        runs=_runs,
        number="{:,}".format,
        label=lambda name: name.replace("-", " ").capitalize(),
    )
    templates.globals.update(
        words=words, accounts=accounts, settled=SETTLED, outcomes=list(AnalysisStatus), version=__version__
    )
    for name in templates.list_templates():
        templates.get_template(name)
    return templates

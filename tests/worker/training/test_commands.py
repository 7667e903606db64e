"""`evaluate` and `train` on a small data folder."""

import csv
import importlib.util
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from dicom_node.cli import app
from dicom_node.demo import phantom
from tests.needs import missing
from worker.cad.networks import CALIBRATION, NAMES, SHIPPED, Models
from worker.training.data.images import read_cube
from worker.training.data.labels import Labels
from worker.training.data.readers import Readers


@pytest.fixture(scope="module")
def small(data, tmp_path_factory):
    """LIDC-IDRI-0003 and a few patients' cubes to validate; a phantom and a few more to train."""
    root = tmp_path_factory.mktemp("data")
    shutil.copytree(data / "labels", root / "labels", ignore=shutil.ignore_patterns("lungs*", "split.csv"))
    (root / "cubes").symlink_to(data / "cubes")
    (root / "scans/phantom").mkdir(parents=True)
    (root / "scans/LIDC-IDRI-0003").symlink_to(data / "scans/LIDC-IDRI-0003")
    for number, image in enumerate(phantom.datasets(phantom.thorax(matrix=128, slices=70))):
        image.save_as(root / f"scans/phantom/{number}.dcm", enforce_file_format=True)
    splits = {"phantom": "train", "LIDC-IDRI-0003": "validation"}
    for split in ("train", "validation"):
        splits |= {cube.patient_id: split for cube in Labels(data).cubes(split)[:24:2]}
    (root / "labels/split.csv").write_text(
        "patient_id,split\n" + "".join(f"{p},{s}\n" for p, s in splits.items())
    )
    return root


@pytest.fixture
def torch():
    if not importlib.util.find_spec("torch"):
        missing('needs the train extra: pip install ".[train]"')
    return importlib.import_module("torch")


def pulmonode(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_evaluate_scores_the_shipped_models_beside_deeplung(small, tmp_path):
    result = pulmonode("evaluate", small, "--split", "validation", "--out", tmp_path)
    assert result.exit_code == 0, result.output
    assert "DeepLung" in result.output
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert figures["Sensitivity at so many false positives per scan"]["at 8"]["Pulmonode"] > 0.85
    assert figures["By kind of nodule"]["large or suspicious"]["Pulmonode at 0.5"] > 0.8
    assert figures["Marks shown for each scan"]["LIDC-IDRI-0003"]["on nodules"] == 3
    assert figures["Calibration by the mark's size"]["from 10 mm, 0.8 to 1"]["share of nodules"] > 0.8
    outlines = figures["Outlines"]
    assert (
        outlines["mean Dice with each reader"]["value"] > outlines["mean Dice between readers"]["value"] > 0.7
    )
    assert Image.open(tmp_path / "froc.png").width > 500

    with (tmp_path / "marks.csv").open() as file:
        marks = list(csv.DictReader(file))
    on_cubes = [mark for mark in marks if mark["image"]]
    assert {mark["image"] for mark in on_cubes} <= {
        cube.path.name for cube in Labels(small).cubes("validation")
    }
    assert all(1 <= float(mark["suspicion"]) <= 5 and mark["texture"] for mark in on_cubes)
    assert min(float(mark["probability"]) for mark in marks if not mark["image"]) < 0.05


def test_evaluate_names_what_the_data_lacks(small, tmp_path):
    result = pulmonode("evaluate", small, "--split", "test", "--out", tmp_path)
    assert result.exit_code == 2
    assert "only: train, validation" in result.output


def test_cut_makes_the_published_cubes_from_a_whole_scan(data, tmp_path):
    (tmp_path / "labels").mkdir()
    for name in ("annotations.csv", "split.csv"):
        shutil.copy(data / "labels" / name, tmp_path / "labels")
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/LIDC-IDRI-0003").symlink_to(data / "scans/LIDC-IDRI-0003")
    assert [pulmonode("cut", tmp_path).output.strip() for _ in range(2)] == ["New cubes: 3", "New cubes: 0"]

    published = {cube.nodule: cube for cube in Labels(data).cubes("validation")}
    readers, their_readers = Readers(tmp_path), Readers(data)
    for cube in Labels(tmp_path).cubes("validation"):
        theirs = published[cube.nodule]
        assert sorted(cube.annotation_ids) == sorted(theirs.annotation_ids)
        assert sorted(cube.malignancy) == sorted(theirs.malignancy)
        image, their_image = read_cube(cube.path), read_cube(theirs.path)
        places = cube.nodule[:3] + np.random.default_rng(0).uniform(-20, 20, (500, 3))
        assert np.abs(image.at(places) - np.maximum(their_image.at(places), -1024)).max() <= 6
        ours, reference = sum(readers.masks(cube, image)), sum(their_readers.masks(theirs, image))
        assert np.abs(ours - reference).max() < 0.01


def test_train_makes_every_model_that_is_missing(torch, small, tmp_path):
    # A screen trained for seconds marks nothing, which would leave the later stages nothing to learn from.
    shutil.copy(SHIPPED / "screen.onnx", tmp_path)
    result = pulmonode("train", small, "--out", tmp_path, "--effort", 0.001)
    assert result.exit_code == 0, result.output
    assert (tmp_path / "screen.onnx").read_bytes() == (SHIPPED / "screen.onnx").read_bytes()
    assert all(Models(tmp_path)[name] for name in NAMES)
    assert json.loads((tmp_path / CALIBRATION).read_text())["slope"] > 0


def test_a_published_method_trains_into_a_folder_that_evaluate_can_use(torch, small, tmp_path):
    assert pulmonode("train", small, "--out", tmp_path, "--method", "armato").exit_code == 0
    assert (tmp_path / "armato.onnx").read_bytes() != (SHIPPED / "armato.onnx").read_bytes()
    choice = "--method", "armato", "--models", tmp_path
    assert pulmonode("evaluate", small, "--split", "validation", "--out", tmp_path, *choice).exit_code == 0
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert figures["Sensitivity at so many false positives per scan"]["at 8"]["armato"] > 0.2


def test_the_screen_trains_and_exports_for_any_size(torch, small, tmp_path):
    from worker.training.data.cases import TrainingSet
    from worker.training.networks.screen import train_screen

    train_screen(TrainingSet(Labels(small)), tmp_path, effort=0.0005)
    (heat,) = Models(tmp_path)["screen"](np.zeros((1, 1, 40, 24, 64), np.float32))
    assert heat.shape == (1, 1, 20, 12, 32)


def test_an_interrupted_training_ends_where_an_unbroken_one_does(torch, tmp_path, monkeypatch):
    from worker.training.networks import fit

    monkeypatch.setattr(fit, "CHECKPOINT_SECONDS", -1)

    def trained(name, stop_at=None):
        torch.manual_seed(0)
        net = torch.nn.Conv3d(8, 8, 3)

        def loss_at(step, rng):
            if step == stop_at:
                raise KeyboardInterrupt
            seen.append(step)
            return net(torch.tensor(rng.normal(size=(1, 8, 4, 4, 4)), dtype=torch.float32)).square().mean()

        fit.fit(net, loss_at, 8, tmp_path / name)
        return net.weight

    seen = []
    with pytest.raises(KeyboardInterrupt):
        trained("broken.pt", stop_at=5)
    resumed = trained("broken.pt")
    assert seen == list(range(8))
    assert torch.equal(resumed, trained("whole.pt"))


def test_the_screen_gives_the_same_logits_slice_by_slice(torch, tmp_path):
    from worker.cad.networks import load
    from worker.training.networks.fit import export
    from worker.training.networks.screen import ScreenNet
    from worker.training.networks.sliced import Sliced

    torch.manual_seed(0)
    net, hu = ScreenNet(), torch.randn(1, 1, 20, 28, 36) * 300 - 600
    net(hu)  # gives the normalisation layers statistics
    export(Sliced(net), 32, tmp_path / "screen.onnx", any_size=True)
    logits = load(tmp_path / "screen.onnx", 1)(hu.numpy())[0]
    assert logits == pytest.approx(net.eval()(hu).detach().numpy(), abs=1e-4)


def test_the_screen_in_eight_bits_gives_nearly_the_same_logits(torch, small, tmp_path):
    from worker.cad.networks import load
    from worker.training.data.cases import TrainingSet
    from worker.training.networks.screen import ScreenNet, export_screen

    torch.manual_seed(0)
    net, cubes = ScreenNet(), TrainingSet(Labels(small)).cubes
    hu = torch.tensor(cubes[0].image.voxels[None, None, :40, :44, :48], dtype=torch.float32)
    for _ in range(20):
        net(hu)  # gives the normalisation layers statistics
    export_screen(net, cubes, tmp_path / "screen.onnx")
    logits, exact = load(tmp_path / "screen.onnx", 1)(hu.numpy())[0], net.eval()(hu).detach().numpy()
    assert np.abs(logits - exact).mean() < 0.15 * exact.std()


def test_the_shipped_screen_cannot_saturate_on_a_processor_without_vnni(torch):
    import onnx

    graph = onnx.load(SHIPPED / "screen.onnx").graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    kernels = [stored[node.input[3]] for node in graph.node if node.op_type == "QLinearConv"]
    assert len(kernels) == 8
    assert 2 * 255 * max(np.abs(kernel.astype(int)).max() for kernel in kernels) < 2**15


@pytest.mark.parametrize("bfloat16", [False, True])
def test_a_net_computes_in_the_hardwares_precision_and_gives_float32(torch, monkeypatch, bfloat16):
    from worker.training.networks import hardware

    monkeypatch.setattr(hardware, "best_hardware", lambda: hardware.Hardware("cpu", bfloat16))
    net, batch, inside = torch.nn.Sequential(torch.nn.Conv2d(8, 8, 3)), torch.ones(1, 8, 4, 4), []
    net[0].register_forward_hook(lambda layer, given, output: inside.append(output.dtype))
    with hardware.accelerated(net):
        assert net(batch).dtype == net[0].weight.dtype == torch.float32
    net(batch)
    assert inside == [torch.bfloat16 if bfloat16 else torch.float32, torch.float32]

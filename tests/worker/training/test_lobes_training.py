import numpy as np
import pytest

from worker.cad.networks import SHIPPED, Models
from worker.training.data.cases import TrainingSet
from worker.training.data.fissures import traced_scans
from worker.training.data.labels import Labels
from worker.training.data.lobe_views import random_view, source_lung

LIDC_0003 = "scans/LIDC-IDRI-0003"


@pytest.fixture
def training():
    return pytest.importorskip("worker.training.networks.lobes", reason='needs pip install ".[train]"')


def test_no_scan_is_in_both_splits_and_only_train_patients_are_learned_from(data):
    train, validation = traced_scans("train"), traced_scans("validation")
    assert not set(train) & set(validation)
    lidc = {folder[folder.index("LIDC") :] for folder in train if "LIDC" in folder}
    assert lidc
    assert lidc <= Labels(data).patients("train")


def test_a_warped_view_keeps_its_labels_on_the_lung(lidc_0003):
    _, scan, lungs = lidc_0003
    source = source_lung(scan, lungs, traced_scans("validation")[LIDC_0003][1])
    shares = []
    for seed in range(5):
        hu, (_, _, outside_mm) = random_view(np.random.default_rng(seed), source)
        shares.append(np.mean(np.abs(hu[1::2, 2::4, 2::4][outside_mm < 1] + 750) < 250))
    assert np.median(shares) > 0.85


def test_training_gives_a_model_that_the_product_can_run(training, data, tmp_path, monkeypatch):
    monkeypatch.setattr(
        training, "traced_scans", lambda _: {LIDC_0003: traced_scans("validation")[LIDC_0003]}
    )
    training.train_lobes(TrainingSet(Labels(data)), tmp_path, effort=0.0003)
    slabs = np.zeros((24, 4, 208, 160), np.float32)
    (ours,), (shipped,) = Models(tmp_path)["lobes"](slabs), Models()["lobes"](slabs)
    assert ours.shape == shipped.shape
    assert np.isfinite(ours).all()
    assert not np.allclose(ours, shipped)


def test_without_the_traced_scans_the_shipped_model_is_copied_and_that_is_said(training, tmp_path, capsys):
    training.train_lobes(TrainingSet(Labels(tmp_path)), tmp_path, effort=1)
    assert (tmp_path / "lobes.onnx").read_bytes() == (SHIPPED / "lobes.onnx").read_bytes()
    assert "copy of the shipped one" in capsys.readouterr().out

import shutil
import subprocess

import pytest

from worker.cad.networks import OPTIONAL_FILES, SHIPPED, ModelError, Models

FILES = {"rank.onnx": b"weights", "calibration.json": b"{}"}


def digest_of(folder, files):
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return Models(folder).digest


def test_the_digest_is_that_of_the_files_sha256sum_listing():
    command = "export LC_ALL=C; sha256sum $(ls *.json *.onnx) | sha256sum"
    assert Models().digest == subprocess.check_output(["sh", "-c", command], cwd=SHIPPED, text=True)[:16]


def test_shipped_files_stand_in_for_optional_ones_and_count_in_the_digest(tmp_path):
    shutil.copytree(SHIPPED, tmp_path / "site", ignore=shutil.ignore_patterns(*OPTIONAL_FILES))
    site = Models(tmp_path / "site")
    assert site["lobes"] is Models()["lobes"]
    assert (site.calibration, site.digest) == (Models().calibration, Models().digest)


def test_the_digest_ignores_checkpoints_notes_and_hidden_files(tmp_path):
    clutter = {"rank.pt": b"1", "README.md": b"2", "._rank.onnx": b"3"}
    assert digest_of(tmp_path / "a", FILES) == digest_of(tmp_path / "b", FILES | clutter)


@pytest.mark.parametrize("name", [*FILES, "outline.onnx"])
def test_the_digest_changes_with_any_model_or_calibration(tmp_path, name):
    assert digest_of(tmp_path / "a", FILES) != digest_of(tmp_path / "b", FILES | {name: b"other"})


def test_a_folder_without_models_has_no_digest(tmp_path):
    with pytest.raises(ModelError, match="holds no model"):
        digest_of(tmp_path / "a", {})

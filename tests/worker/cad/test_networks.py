import pytest

from worker.cad.networks import ModelError, Models

FILES = {"rank.onnx": b"weights", "calibration.json": b"{}"}


def digest_of(folder, files):
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return Models(folder).digest


def test_the_digest_is_that_of_the_files_sha256sum_listing(tmp_path):
    assert digest_of(tmp_path / "a", FILES) == "6b6a3a5cee2602bb"


def test_the_digest_ignores_checkpoints_notes_and_hidden_files(tmp_path):
    clutter = {"rank.pt": b"1", "README.md": b"2", "._rank.onnx": b"3"}
    assert digest_of(tmp_path / "a", FILES) == digest_of(tmp_path / "b", FILES | clutter)


@pytest.mark.parametrize("name", [*FILES, "outline.onnx"])
def test_the_digest_changes_with_any_model_or_calibration(tmp_path, name):
    assert digest_of(tmp_path / "a", FILES) != digest_of(tmp_path / "b", FILES | {name: b"other"})


def test_a_folder_without_models_has_no_digest(tmp_path):
    with pytest.raises(ModelError, match="holds no model"):
        digest_of(tmp_path / "a", {})

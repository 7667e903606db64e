"""The trained models, run by ONNX Runtime. Load them after any fork: a forked session hangs."""

import functools
import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnxruntime
from numpy.typing import NDArray

SHIPPED = Path(__file__).parent.parent / "models"
SHAPE_MODEL = "lung-shape"
IMAGE_MODELS = ("chest-image-0", "chest-image-1", "chest-image-2")
# Used whichever method marks the nodules:
COMMON = (SHAPE_MODEL, *IMAGE_MODELS, "outline", "ratings", "lobes")
RANK_MODELS = ("rank", "rank-2")
DETECTOR = ("screen", *RANK_MODELS, "multiview")
NAMES = (*DETECTOR, *COMMON)
CALIBRATION = "confidence.json"
# A site's folder must hold these, which its own nodules can train. The others need public data that it may
# not have, so the shipped file stands in for one that the folder lacks.
REQUIRED = ("screen", "rank", "outline", "ratings")
OPTIONAL_FILES = (CALIBRATION, *(f"{name}.onnx" for name in NAMES if name not in REQUIRED))
DIGEST_LENGTH = 16  # hexadecimal digits: short enough to read out, and to fit a DICOM short string

Network = Callable[[NDArray], Sequence[NDArray]]
"""From one float32 array, such as (batch, 1, z, y, x) in HU, to the model's outputs."""


class ModelError(Exception):
    """A model's file is missing or damaged."""


@dataclass(frozen=True)
class Models:
    """A folder of ONNX files, each opened on first use. `threads` of 0 means every core."""

    folder: Path = SHIPPED
    threads: int = 0

    def __getitem__(self, name: str) -> Network:
        return _open(_locate(self.folder, f"{name}.onnx"), self.threads)

    @property
    def digest(self) -> str:
        """The name of these weights: a hash of every `.onnx` and `.json` file in the folder.

        Shipped files that stand in count too. It is the same wherever the folder lies and, like the models,
        is read once in a process.
        """
        return _digest(self.folder)

    @property
    def calibration(self) -> tuple[float, ...]:
        """The detector's slope, offset and slope for size, from its score to the log odds of a nodule."""
        return self._numbers(CALIBRATION, "slope", "offset", "size_slope")

    def calibration_in(self, file: str) -> tuple[float, float]:
        """Read the slope and offset of a Platt scaling from a file in the folder."""
        slope, offset = self._numbers(file, "slope", "offset")
        return slope, offset

    def _numbers(self, file: str, *names: str) -> tuple[float, ...]:
        try:
            fitted = json.loads(_locate(self.folder, file).read_bytes())
            return tuple(float(fitted[name]) for name in names)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ModelError(f"cannot load {self.folder / file}: {error}") from error


def _locate(folder: Path, file: str) -> Path:
    stands_in = file in OPTIONAL_FILES and not (folder / file).exists()
    return (SHIPPED if stands_in else folder) / file


@functools.cache
def _digest(folder: Path) -> str:
    own = {path.name for pattern in ("[!.]*.onnx", "[!.]*.json") for path in folder.glob(pattern)}
    if not own:
        raise ModelError(f"{folder} holds no model")
    files = [_locate(folder, name) for name in sorted({*own, *OPTIONAL_FILES})]
    try:
        listing = "".join(f"{hashlib.sha256(f.read_bytes()).hexdigest()}  {f.name}\n" for f in files)
    except OSError as error:
        raise ModelError(f"cannot read the models in {folder}: {error}") from error
    return hashlib.sha256(listing.encode()).hexdigest()[:DIGEST_LENGTH]


@functools.cache
def _open(path: Path, threads: int) -> Network:
    try:
        return load(path, threads)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise ModelError(f"cannot load the model {path}: {error}") from error


def load(model: Path | bytes, threads: int) -> Network:
    """Open an ONNX model, from a file or from memory, as a function on arrays."""
    options = onnxruntime.SessionOptions()
    # ONNX Runtime's own default counts the host's cores, also in a container that may use only some.
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
    options.intra_op_num_threads = threads or usable
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # it would keep a plan for every size of tile
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})

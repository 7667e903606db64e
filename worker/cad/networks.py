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
COMMON = ("opacities", "outline", "ratings")  # used whichever method marks the nodules
NAMES = ("screen", "rank", *COMMON)
CALIBRATION = "calibration.json"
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
        return _open(self.folder / f"{name}.onnx", self.threads)

    @property
    def digest(self) -> str:
        """The name of these weights: a hash of every `.onnx` and `.json` file in the folder.

        It is the same wherever the folder lies. Like the models, it is read once in a process.
        """
        return _digest(self.folder)

    @property
    def calibration(self) -> tuple[float, float]:
        """Slope and offset from the detector's score to the log odds of a nodule."""
        return self.calibration_in(CALIBRATION)

    def calibration_in(self, file: str) -> tuple[float, float]:
        """Read the slope and offset of a Platt scaling from a file in the folder."""
        try:
            fitted = json.loads((self.folder / file).read_bytes())
            return float(fitted["slope"]), float(fitted["offset"])
        except (OSError, ValueError, KeyError) as error:
            raise ModelError(f"cannot load {self.folder / file}: {error}") from error


@functools.cache
def _digest(folder: Path) -> str:
    files = sorted([*folder.glob("[!.]*.onnx"), *folder.glob("[!.]*.json")], key=lambda file: file.name)
    if not files:
        raise ModelError(f"{folder} holds no model")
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

"""Which marks a reader is shown."""

from worker.cad.detection.detect import Mark
from worker.protocol.options import Options

DEFAULT_MIN_CONFIDENCE = 0.04  # gives about one false positive per scan on the validation split


def is_reported(mark: Mark, options: Options) -> bool:
    """Tell whether a mark reaches `min_confidence` or, without one, the default operating point."""
    return mark.confidence >= (options.min_confidence or DEFAULT_MIN_CONFIDENCE)

"""Which marks a reader is shown."""

import numpy as np

from worker.cad.detection.detect import Mark
from worker.protocol.options import Options

# A mark is worth showing when its confidence, times the harm of missing it, outweighs the cost of dismissing
# it. Fleischner 2017 asks no routine follow-up of a solid nodule under 6 mm, and a work-up of one over
# 8 mm. The level keeps the false positives of the validation scans and chests under one for each scan.
DIAMETERS_MM = (5, 8)
MIN_CONFIDENCES = (0.08, 0.02)
PUBLISHED_MIN_CONFIDENCE = 0.04  # the published methods are not calibrated by size


def is_reported(mark: Mark, options: Options) -> bool:
    """Tell whether a mark reaches `min_confidence` or, without one, the default operating point."""
    if options.min_confidence is not None:
        return mark.confidence >= options.min_confidence
    if options.method != "default":
        return mark.confidence >= PUBLISHED_MIN_CONFIDENCE
    return mark.confidence >= float(np.interp(mark.diameter_mm, DIAMETERS_MM, MIN_CONFIDENCES))

"""The tracking UID by which viewers know one nodule across studies."""

from worker.cad.nodule import Nodule
from worker.protocol.identity import derived_uid


def tracking_uid(series: str, nodule: Nodule) -> str:
    """Give the UID that the nodule had in the prior, or else one derived from its series and place."""
    kept = nodule.history and nodule.history.tracking_uid
    return kept or derived_uid("nodule", series, *(str(round(x)) for x in nodule.measurements.center_mm))

"""For a patient with cancer: sizes and change, and no interval, which the cancer's own protocol sets."""

from worker.cad.nodule import Change
from worker.guidelines.lesion import Lesion, Ruling, interval

SCOPE = "For patients with cancer. It gives sizes and change, and is no RECIST assessment."
MIN_AGE_YEARS = 0
FOLLOWED_UP = 3  # the least urgency that is not reassuring
WORKED_UP = 5  # the least urgency that outranks an opacity

NO_NODULE = Ruling(0, "No nodule", "no nodule was found", "follow-up is for the treating team to set")
_UNLESS = "if no cancer is known, diagnostic work-up"
_BY_CHANGE = {
    Change.SHRINKING: (1, "Shrinking", "report the decrease to the treating team, who set the follow-up"),
    Change.STABLE: (2, "Stable", "report the size to the treating team, who set the follow-up"),
    None: (
        3,
        "Growth unknown",
        f"report it to the treating team as a possible tumour or metastasis; {_UNLESS}",
    ),
    Change.INDETERMINATE: (4, "Indeterminate change", "compare the scans by eye, and tell the treating team"),
    Change.NEW: (5, "New", f"report it to the treating team as a possible new metastasis; {_UNLESS}"),
    Change.GROWING: (
        6,
        "Growing",
        f"report the growth to the treating team as possible progression; {_UNLESS}",
    ),
}


def ruling(lesion: Lesion) -> Ruling:
    """State a nodule's size and change. Calcium clears nothing here, since metastases can calcify."""
    size = lesion.size
    rule = f"{size.texture} lesion, {size.long_axis_mm:.1f} x {size.short_axis_mm:.1f} mm"
    for visit in dict.fromkeys(lesion.visits[:1] + lesion.visits[-1:]):
        percent = 100 * (size.long_axis_mm / visit.size.long_axis_mm - 1)
        rule += f"; long axis {percent:+.0f} % {interval(visit.days)}"
    urgency, category, action = _BY_CHANGE[lesion.change]
    return Ruling(urgency, category, rule, action)


def has_grown(lesion: Lesion) -> bool:
    """Tell whether the nodule has grown, which here means beyond measurement error."""
    return lesion.has_measured_growth

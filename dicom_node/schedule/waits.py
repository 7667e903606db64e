"""How long a sender must have been quiet. A slow sender is given longer than a fast one."""

from dataclasses import dataclass
from typing import Self

from dicom_node.config.settings import TimingSettings

# A longer silence is a stall or a new transfer, and says nothing of the sender's pace.
SLOWEST_PACE_SECONDS = 30
# A scanner sends its scout minutes before it has scanned, so a scout alone gets this many long waits.
SCOUT_WAITS = 5
# Twice a sender's usual time between images is not yet a pause.
PACE_MARGIN = 2


def next_pace(pace_seconds: float, gap_seconds: float) -> float:
    """Update the moving average of a sender's time between images."""
    return (pace_seconds + gap_seconds) / 2 if 0 <= gap_seconds <= SLOWEST_PACE_SECONDS else pace_seconds


@dataclass(frozen=True)
class Waits:
    """The three waits that count from a study's last image."""

    pause_seconds: float  # before the analysis starts
    short_seconds: float  # before the result of a complete series leaves
    long_seconds: float  # before any other result leaves

    @classmethod
    def of(cls, timing: TimingSettings, pace_seconds: float) -> Self:
        """Return the configured waits, each lengthened if the sender is slow."""
        least = PACE_MARGIN * pace_seconds
        return cls(
            *(
                max(each, least)
                for each in (timing.pause_seconds, timing.quiet_seconds, timing.long_wait_seconds)
            )
        )

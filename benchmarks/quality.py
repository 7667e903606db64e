"""The quality page on 100,000 signed studies, and how often its rule finds drift that is there and is not.

python -m benchmarks.quality
"""

import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from dicom_node.admin import drift
from tests.rig import Rig
from tests.verdicts import counts, fill
from tests.web import Web

STUDIES = 100_000
COMPARISONS = 12  # three counts, on three scanners and on all together
TRIALS = 2000
CHANGES = ((1, 1), (0.1, 0.1), (1, 1.5), (1, 2), (1, 3), (0.1, 0.3))


def time_the_page() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        fill(rig.node.ledger, STUDIES, days=390)
        web = Web(rig)
        for path in "/quality", "/quality?months=0", "/api/quality":
            spent = []
            for _ in range(9):
                start = time.process_time()
                web.admin.get(path).raise_for_status()
                spent.append(time.process_time() - start)
            print(f"{path}: {1000 * statistics.median(spent):.0f} ms of CPU")
        rig.node.close()


def count_notices() -> None:
    rng = np.random.default_rng(0)
    for recent in 30, 100, 400:
        shares = []
        for before_mean, recent_mean in CHANGES:
            notices = sum(
                drift.Comparison(
                    Counter(counts(rng, recent, recent_mean)), Counter(counts(rng, 12 * recent, before_mean))
                ).has_drifted(COMPARISONS)
                for _ in range(TRIALS)
            )
            shares.append(f"{before_mean} to {recent_mean}: {100 * notices / TRIALS:.1f} %")
        print(f"{recent} studies a month. {'; '.join(shares)}")


if __name__ == "__main__":
    time_the_page()
    count_notices()

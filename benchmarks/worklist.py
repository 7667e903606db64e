"""The worklist and the look-up through the API, with 100,000 studies that all wait for a reader.

python -m benchmarks.worklist
"""

import random
import statistics
import tempfile
import time
from pathlib import Path

from dicom_node.ledger import reviews
from tests import crowd
from tests.rig import Rig
from tests.web import Web

STUDIES = 100_000
DAYS = 200
REQUESTS = 9
PATHS = (
    "/api/worklist",
    f"/api/worklist?offset={STUDIES - 200}&limit=200",
    "/api/worklist?days=1",
    "/api/worklist?search=prufling+echo",
    "/api/worklist?search=ct",
    "/api/worklist?search=no+such+patient",
    "/api/worklist/lookup?accession=A000000007",
)


def main() -> None:
    """Fill a ledger, and print the median CPU time of each request."""
    with tempfile.TemporaryDirectory() as folder:
        rig, chance = Rig(Path(folder)), random.Random(0)
        crowd.fill(rig.node.ledger, STUDIES, DAYS)
        with rig.node.ledger.write() as db:
            for number in range(1, STUDIES + 1):
                reviews.add(db, number, number, urgent=chance.random() < 0.02, urgency=chance.randrange(10))
            db.run("UPDATE reviews SET created_at = (SELECT created_at FROM results WHERE id = result_id)")
        web = Web(rig)
        print("| Request | CPU ms |\n|---|---|")
        for path in PATHS:
            seconds = []
            for _ in range(REQUESTS):
                started = time.process_time()
                web.get(path)
                seconds.append(time.process_time() - started)
            print(f"| `{path}` | {1000 * statistics.median(seconds):.0f} |")
        rig.node.close()


if __name__ == "__main__":
    main()

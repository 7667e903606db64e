"""Made-up counts of readers' verdicts, as rows alone."""

import numpy as np

SCANNERS = ("Acme Helix 64 (CT1)", "Acme Helix 256 (CT2)", "Example Photon (EMERGENCY)")
MODELS = ("default 3f9c1a7be2d04c55", "default 81d07e6a4b9f2c13")
DAY = 86400


def counts(rng, studies, mean):
    """Counts that vary far more than Poisson's, as marks do between healthy and sick lungs."""
    return rng.negative_binomial(0.7, 0.7 / (0.7 + mean), studies).tolist()


def fill(ledger, studies, days, scanners=SCANNERS, rejected=0.8, until_days_ago=0):
    """Signed evenly over these days, each with a result that stands in for its own."""
    rng = np.random.default_rng(studies)
    drawn = (counts(rng, studies, mean) for mean in (1.1, rejected, 0.1))
    with ledger.write() as db:
        study_id = db.value("SELECT min(id) FROM studies") or _study(db)
        for number, (accepted, false, added) in enumerate(zip(*drawn, strict=True)):
            days_ago = until_days_ago + days * (number + 0.5) / studies
            result = {"state": "replaced", "status": "analysed", "complete": True, "created_at": db.now}
            result_id = db.insert("results", study_id=study_id, findings="{}", as_predecessor="{}", **result)
            db.run(
                "INSERT INTO verdict_counts SELECT ?1, ?2, strftime('%Y-%m', ?2, 'unixepoch'), ?, ?, ?, ?, ?",
                *(result_id, db.now - DAY * days_ago, scanners[number % len(scanners)]),
                *(MODELS[days_ago > 100], accepted + false, false, added),
            )


def _study(db):
    texts = ("patient_id", "patient_name", "accession", "description", "study_date", "study_time", "caller")
    times = dict.fromkeys(("first_image_at", "last_image_at"), db.now)
    return db.insert("studies", uid="2.25.1", state="done", **dict.fromkeys(texts, ""), **times)

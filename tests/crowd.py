"""Fills a ledger with finished studies, as rows alone: what remains once retention has been at work."""

import json
import random
import zlib

from dicom_node.ledger.search import search_text

FAMILY = ("Phantom", "Sample", "Fictive", "Mock", "Example", "Prüfling", "Synthetic", "Trial")
GIVEN = ("Alpha", "Bravo", "Charlie", "Delta", "Echo", "Foxtrot", "Golf", "Hotel", "India", "Juliett")
EXAMS = (
    "CT chest without contrast",
    "Low-dose lung screening",
    "CT chest, abdomen and pelvis",
    "CT angiography",
)
EVENTS = ("first-image", "job-queued", "job-running", "result-held", "job-done", "result-current")
KINDS = ("sr", "seg", "pr", "sc")


def fill(ledger, count, days, destination="pacs"):
    """The newest came a moment ago. Each has its rows in every other table too."""
    chance = random.Random(0)
    with ledger.write() as db:
        for number in range(count):
            at = db.now - 60 - (count - number - chance.random()) * days * 86400 / count
            _study(db, chance, number, at, destination)


def keep_images(ledger, studies, images_each):
    """Gives the newest studies a row for each image, of the usual size, though still no file."""
    with ledger.write() as db:
        for study_id, uid in db.all("SELECT id, uid FROM studies ORDER BY id DESC LIMIT ?", studies)[::-1]:
            db.update("studies", study_id, files_removed_at=None)
            db.run("DELETE FROM archived_headers WHERE study_id = ?", study_id)
            alike = {"study_id": study_id, "series_uid": f"{uid}.1", "sop_class": "", "syntax": ""}
            for number in range(images_each):
                own = {"uid": f"{uid}.1.{number}", "file": f"{study_id}/{number}.dcm"}
                db.insert("images", header=json.dumps({"filler": "x" * 600}), **alike, **own)


def _study(db, chance, number, at, destination):
    uid = f"2.25.{chance.getrandbits(120)}"
    texts = {
        "patient_name": f"{chance.choice(FAMILY)}^{chance.choice(GIVEN)}",
        "patient_id": f"{chance.randrange(10**8):08}",
        "accession": f"A{number:09}",
        "description": chance.choice(EXAMS),
    }
    outcome = chance.choices(("analysed", "partly-analysed", "not-analysed"), (94, 4, 2))[0]
    seconds = 5 + chance.lognormvariate(0.9, 0.45)
    study_id = db.insert(
        "studies",
        **texts,
        **dict.fromkeys(("first_image_at", "last_image_at", "files_removed_at"), at),
        uid=uid,
        search_text=search_text(*texts.values()),
        study_date="20260105",
        study_time="101500",
        caller=f"CT{chance.randint(1, 3)}",
        state="done",
        outcome=outcome,
        nodule_count=None if outcome == "not-analysed" else chance.choice((0, 0, 0, 1, 1, 2, 4)),
        image_count=chance.randint(180, 900),
        delivered_at=at + seconds,
        delivery_seconds=seconds,
    )
    details = {key: texts[key] for key in ("patient_id", "patient_name", "accession")}
    identity_id = db.insert(
        "identities", study_id=study_id, issuer="", birth_date="", sex="", image_count=1, **details
    )
    db.run("UPDATE studies SET clear = outcome = 'analysed' AND nodule_count = 0 WHERE id = ?", study_id)
    db.insert("archived_headers", study_id=study_id, images=zlib.compress(b"[]"))
    for series in range(3):
        db.insert(
            "series",
            **{"study_id": study_id, "uid": f"{uid}.{series}", "number": series, "modality": "CT"},
            **{"description": "Thorax", "caller": "CT1", "chosen": series == 1, "reason": "A reason."},
        )
    job_id = db.insert(
        "jobs", study_id=study_id, state="done", inputs="{}", stacks="[]", created_at=at, offered_at=at
    )
    times = {"started_at": at, "expires_at": at + 30, "ended_at": at + seconds - 1}
    db.insert("attempts", job_id=job_id, worker="local", lease=uid, outcome="done", **times)
    findings = json.dumps(
        {"status": outcome, "headline": "A result", "reasons": [], "notes": [], "nodules": []}
    )
    result_id = db.insert(
        "results",
        **{"study_id": study_id, "job_id": job_id, "state": "current", "status": outcome, "complete": True},
        **{"created_at": at, "released_at": at, "findings": findings, "as_predecessor": "{}"},
    )
    for kind in KINDS:
        object_id = db.insert(
            "objects",
            result_id=result_id,
            kind=kind,
            uid=uid,
            series_uid=uid,
            sop_class="",
            identity_id=identity_id,
        )
        times = {"created_at": at, "next_at": at, "sent_at": at + seconds}
        db.insert(
            "deliveries",
            object_id=object_id,
            destination=destination,
            state="sent",
            tries=1,
            may_have_arrived=True,
            **times,
        )
    for kind in (*EVENTS, *["delivery-sent"] * len(KINDS)):
        db.insert("events", study_id=study_id, at=at, kind=kind, text="Something happened to the study.")
    for action in ("view-study", "download"):
        db.insert("audit", at=at, actor="admin", address="127.0.0.1", action=action, study_uid=uid)

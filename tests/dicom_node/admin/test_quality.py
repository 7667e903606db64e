from dicom_node.ledger import reviews
from dicom_node.schedule import actions
from tests import marked
from tests.dicom_node.review.conftest import make_site  # noqa: F401
from tests.verdicts import MODELS, SCANNERS, fill
from tests.web import Web
from tests.worker.results.spheres import THREE
from tests.worker.review.jobs import Held
from worker.results.findings import Scanner


def sums(counts):
    return [counts[key] for key in ("studies", "shown", "accepted", "rejected", "added")]


def test_a_study_counts_once_from_its_signing_until_its_withdrawal(make_site, monkeypatch):  # noqa: F811
    made = marked._made().with_findings(scanner=Scanner("Acme", "<b>64</b>", "CT1"), model_digest="ab12")
    monkeypatch.setattr(marked, "_made", lambda: made)
    site = make_site()
    rig, web = site.rig, site.web
    assert "No study has been signed yet" in web.admin.get("/quality").text
    site.ana.sign("accepted", "rejected")
    rig.wait(5)
    found = web.get("/api/quality")
    assert sums(found["total"]) == [1, 2, 1, 1, 0]
    assert (found["scanners"], found["models"]) == (["Acme <b>64</b> (CT1)"], ["ab12"])
    page = web.admin.get("/quality").text
    assert "Acme &lt;b&gt;64" in page and "<b>64" not in page and "too few signed studies" in page

    with rig.node.ledger.write() as db:
        clicked = Held(site.images, record=reviews.record_of(db, 1)).click(THREE[0][0], diameter_mm=16)
        added = reviews.add_measured(db, 1, clicked.nodule)
    site.ana.open()
    site.ana.save("accepted", "accepted", added={added: {}}).raise_for_status()
    site.ana.post("sign").raise_for_status()
    rig.wait(5)
    assert sums(web.get("/api/quality")["total"]) == [1, 2, 2, 0, 1]
    rig.act(actions.withdraw, "someone", results=True)
    assert sums(web.get("/api/quality")["total"]) == [0, 0, 0, 0, 0]


def test_the_tables_add_up_under_every_filter(rig):
    fill(rig.node.ledger, 600, days=600)
    web = Web(rig)
    for filters, studies, months in [
        ({"months": 0}, 600, 21),
        ({}, 348, 12),  # the clock stands at 15 January
        ({"months": 1}, 14, 1),
        ({"months": 0, "scanner": SCANNERS[0]}, 200, 21),
        ({"model": MODELS[0]}, 100, 4),
    ]:
        found = web.get("/api/quality", **filters)
        assert (found["total"]["studies"], len(found["by_month"])) == (studies, months)
        for table in "by_month", "by_scanner", "by_model":
            assert [sum(column) for column in zip(*map(sums, found[table]), strict=True)] == sums(
                found["total"]
            )


def test_drift_is_noticed_on_its_own_scanner_and_nothing_is_claimed_of_a_quiet_one(rig):
    ledger, web = rig.node.ledger, Web(rig)
    fill(ledger, 1500, days=360, scanners=SCANNERS[:2], until_days_ago=30)
    fill(ledger, 100, days=30, scanners=SCANNERS[:1])
    assert web.get("/api/quality")["drifts"] == []
    fill(ledger, 101, days=30, scanners=SCANNERS[1:2], rejected=3)
    fill(ledger, 29, days=30, scanners=[""], rejected=9)
    drifts = {(each["scanner"], each["measure"]) for each in web.get("/api/quality")["drifts"]}
    assert (SCANNERS[1], "rejected") in drifts
    assert {scanner for scanner, _ in drifts} == {None, SCANNERS[1]}
    page = " ".join(web.admin.get("/quality", params={"scanner": SCANNERS[0]}).text.split())
    assert "Rejected marks have risen on" in page and "to tell for <bdi>Unknown</bdi>." in page

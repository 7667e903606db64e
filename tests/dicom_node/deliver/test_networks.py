"""Delivery through what a hospital's network does to it, and to an archive that honours rejection notes."""

from dicom_node.admin import connections
from dicom_node.dicom.reachability import Cause
from dicom_node.schedule import actions
from tests import lan
from tests.cheap import series
from tests.peers import Orthanc, Relay, certificates, wait_until
from tests.web import Web
from worker.protocol.tls import Tls

# As IHE's Imaging Object Change Management has it: what a rejection note names is no longer shown.
HONOUR_REJECTION_NOTES = """
function OnStoredInstance(id, tags)
  local title = tags.Modality == "KO" and tags.ConceptNameCodeSequence[1]
  if not title or title.CodingSchemeDesignator ~= "DCM" then return end
  if title.CodeValue ~= "113001" and title.CodeValue ~= "113037" then return end
  for _, study in ipairs(tags.CurrentRequestedProcedureEvidenceSequence) do
    for _, series in ipairs(study.ReferencedSeriesSequence) do
      for _, named in ipairs(series.ReferencedSOPSequence) do
        RestApiDelete(ParseJson(RestApiPost("/tools/lookup", named.ReferencedSOPInstanceUID))[1].Path)
      end
    end
  end
  RestApiDelete("/instances/" .. id)
end
"""


def test_an_unknown_name_and_a_link_that_drops_packets_are_told_apart_and_lose_nothing(tmp_path):
    def down(cause):
        return {"health": "failing", "errors": [cause.clause()] * 2, "study": "delivering"}

    well = {"health": "healthy", "errors": ["", ""], "study": "done"}
    assert lan.run(tmp_path, "tests.bad_network") == {
        "unknown name": down(Cause.NAME_NOT_RESOLVED),
        "known name": well,
        "lost packets": down(Cause.NO_ANSWER),
        "mended": well,
        "reports": 2,
        "alarms": {},
    }


def test_nothing_goes_to_an_untrusted_certificate_until_its_authority_is_set(make_rig, real_pacs, tmp_path):
    files = certificates(tmp_path / "tls")
    with Relay(
        real_pacs.dicom_port, Tls(certificate=files["certificate"], key=files["key"]).server()
    ) as secure:
        pacs = real_pacs.destination(port=secure.port, objects=["sr"], tls={})
        rig = make_rig(destinations=[pacs], priors={"ask": []})
        rig.connect()
        rig.send(series())
        rig.wait(7)
        (shown,) = connections.connections(rig.node).destinations
        assert shown.error.endswith(Cause.UNTRUSTED_CERTIFICATE.clause())
        assert (rig.health[0], real_pacs.datasets()) == ("failing", [])

        rig.connect(tls=rig.settings.destinations[0].tls.model_copy(update={"authority": files["authority"]}))
        rig.wait(10)
        assert (rig.health, len(real_pacs.datasets())) == (("healthy",), 1)


def test_an_archive_that_honours_rejection_notes_shows_only_what_stands(make_rig, tmp_path):
    (script := tmp_path / "iocm.lua").write_text(HONOUR_REJECTION_NOTES)
    with Orthanc(tmp_path / "archive", LuaScripts=[script]) as archive:
        to = archive.destination(objects=["sr"], rejection_notes=True)
        rig = make_rig(destinations=[to], priors={"ask": []})
        rig.connect()
        web = Web(rig)

        def shows_the_current_result_alone():
            rig.wait(10)
            study = web.get("/api/studies/1")
            standing = [each["objects"] for each in study["results"] if each["state"] == "current"]
            wanted = {each["uid"] for objects in standing for each in objects}
            wait_until(lambda: archive.instance_uids() == wanted, what=lambda: archive.log)
            assert rig.health == ("healthy",)
            return study["holdings"][0]["text"]

        rig.send(series())
        assert shows_the_current_result_alone() == "It has the result."
        first = archive.instance_uids()
        rig.act(actions.analyse_again, "admin")
        assert shows_the_current_result_alone().endswith(
            "rejection note, which asks it to hide an earlier result."
        )
        web.post("/api/studies/1/withdraw")
        assert "asks it to hide the withdrawn result" in shows_the_current_result_alone()
        assert archive.instance_uids() == set()
        rig.act(actions.analyse_again, "admin")
        assert shows_the_current_result_alone().startswith("It has the result.")
        assert archive.instance_uids().isdisjoint(first)  # an archive refuses what it has once rejected

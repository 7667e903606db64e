"""Who may sign a report, and under which name."""

import pytest

from dicom_node.admin.accounts import SIGNING_ROLES, TOKEN_ROLES, Role
from dicom_node.web.auth.access import Reader


@pytest.fixture
def web(web):
    @web.app.get("/api/signer")
    def signer(reader: Reader) -> str:
        return reader.full_name

    return web


def test_only_a_person_with_a_readers_role_may_sign(web):
    signers = {role for role in Role if web.with_session(str(role), role).get("/api/signer").is_success}
    assert signers == {Role.READER, Role.READER_AND_ADMINISTRATOR} == set(SIGNING_ROLES)
    assert {web.with_token(role).get("/api/signer").status_code for role in TOKEN_ROLES} == {403}
    for role in signers:
        assert web.admin.post("/api/tokens", json={"name": "robot", "role": role}).status_code == 409


def test_a_reader_signs_under_the_full_name_that_an_administrator_has_set(web):
    reader = web.with_session("mrossi", Role.READER)
    assert reader.get("/api/signer").json() == "mrossi"
    assert reader.patch("/api/users/1", json={"full_name": "Bianchi, Ugo"}).status_code == 403
    web.admin.patch("/api/users/1", json={"full_name": "Rossi, Maria"}).raise_for_status()
    assert reader.get("/api/signer").json() == "Rossi, Maria"

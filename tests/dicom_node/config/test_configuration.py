import re
import subprocess
import sys

import pytest
from pydantic import BaseModel

from dicom_node.config.errors import UserError
from dicom_node.config.loading import load, write_template
from dicom_node.config.settings import Settings
from tests.peers import ROOT, free_port, toml

PACS = '[[destinations]]\nname = "pacs"\nae_title = "PACS"\nhost = "127.0.0.1"\nport = 4242\n'
CLOUD = """[[destinations]]
name = "cloud"
url = "https://example.org"
oauth = {token_url = "https://login.example.org", client_id = "us", client_secret = "hunter2"}
"""
RIS = "[[destinations]]\nname = 'ris'\nprotocol = 'hl7'\nhost = '127.0.0.1'\nport = 2575\n"
RECORD = "[[destinations]]\nname = 'record'\nprotocol = 'fhir'\nurl = 'http://127.0.0.1'\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "pulmonode.toml"


def pulmonode(folder, *words):
    command = [sys.executable, "-m", "dicom_node", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_file_from_a_windows_editor_is_read_and_its_paths_start_beside_it(file):
    file.write_bytes(f'\ufeffdata_dir = "données"\n{PACS}'.replace("\n", "\r\n").encode())
    settings = load(file)
    assert (settings.data_dir, settings.destinations[0].port) == (file.parent / "données", 4242)


def test_the_environment_overrides_the_file_key_by_key(file, monkeypatch):
    file.write_text('[dicom]\nae_title = "LUNG"\nport = 104\n')
    monkeypatch.setenv("PULMONODE_DICOM__PORT", "11113")
    monkeypatch.setenv("PULMONODE_RULES__CALLERS", '["CT1"]')
    monkeypatch.setenv("PULMONODE_WORKER__TOKEN", "1234567890123456")
    monkeypatch.setenv("PULMONODE_DATA_DIR", "elsewhere")
    settings = load(file)
    assert (settings.dicom.ae_title, settings.dicom.port, settings.rules.callers) == ("LUNG", 11113, ("CT1",))
    assert settings.worker.token.get_secret_value() == "1234567890123456"
    assert settings.data_dir.name == "elsewhere"


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("PULMONODE_DICOM_PORT", "PULMONODE_DICOM__PORT"),
        ("PULMONODE_DICOM__PROT", "did you mean port"),
        ("PULMONODE_RULES__CALLERS", "rules.callers: expected a list"),
        ("PULMONODE_DICON__PORT", "did you mean dicom"),
    ],
)
def test_a_mistyped_variable_is_an_error(file, monkeypatch, name, said):
    file.write_text(PACS)
    monkeypatch.setenv(name, "104")
    with pytest.raises(UserError, match=said):
        load(file)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[dicom]\naetitle = 'X'", "dicom.aetitle: unknown key; did you mean ae_title?"),
        ("[dicom]\nport = 70000", "dicom.port: expected less than or equal to 65535"),
        ("[dicom]\nport = true", "dicom.port: expected a number"),
        ("[dicom]\nae_title = 'SEVENTEEN_LETTERS'", "dicom.ae_title: expected 1 to 16"),
        ("[dicom]\nhost = '0.0.0.0'", "list who may call"),
        ("[dicom.tls]\ncertificate = 'absent.pem'", "absent.pem does not exist"),
        ("[dicom.tls]\ncertificate = 'pulmonode.toml'", "dicom.tls: expected readable PEM"),
        ("[[dicom.callers]]\nae_title = 'CT'", "dicom.callers[1].address: required"),
        (PACS.replace("[[destinations]]", "[destinations]"), "destinations: expected a list"),
        (PACS + PACS, "a different name"),
        (PACS + "objects = ['seg']", "destinations[1].objects: expected at least one of sr"),
        (PACS + "url = 'http://127.0.0.1'", "expected either ae_title"),
        (PACS + "[destinations.tls]\ncert = 'a'", "destinations[1].tls.cert: unknown key"),
        (PACS + "protocol = 'hl7'", 'ae_title does not go with protocol = "hl7"'),
        (PACS + "receiving_facility = 'A'", 'receiving_facility does not go with protocol = "dicom"'),
        (RIS.replace("port", "#"), "expected the host and port"),
        (RIS + "[priors]\nask = ['ris']", "names of DICOM destinations in ask, not ris"),
        (RECORD, "expected url, and patient_id_system"),
        (RECORD + "patient_id_system = 'MRN'", "patient_id_system: expected a URI"),
        ("[rules]\ncallers = 'CT1'", "rules.callers: expected a list"),
        ("[rules]\nmax_thickness_mm = 9", "max_thickness_mm must be"),
        ("[analysis]\nmethod = 'magic'", "method must be one of"),
        ("[analysis]\nguideline = 'magic'", "guideline must be one of"),
        ("[timing]\nquiet_seconds = nan", "timing.quiet_seconds"),
        ("[worker]\ntoken = 'hunter2'", "worker.token: expected at least 16"),
        ("[broker]\nurl = 'amqp://user:hunter2@127.0.0.1'", "broker.url"),
        ("", "is empty"),
        ("\ufeff\r\n# data_dir = 'x'\r\n", "is empty"),
        ("[rules]\ncallers = [' ']", "rules.callers[1]: expected some text"),
        ("[analysis]\ncancer_words = ['']", "analysis.cancer_words[1]: expected some text"),
        (PACS + "oauth = {client_secret = 'hunter2', client_id = 'us'}", "oauth.token_url: required"),
        (CLOUD.replace("https://login", "http://login"), "oauth.token_url must start with https://"),
        (CLOUD + "token = 'hunter2'", "or token, or oauth"),
        ("port: 104", "not valid TOML"),
        ("data_dir =\u00a0'x'", "no-break space"),
    ],
)
def test_a_wrong_setting_is_one_line_with_its_key_and_never_its_secret(file, text, said):
    file.write_text(text)
    with pytest.raises(UserError, match=re.escape(said)) as fault:
        load(file)
    assert "hunter2" not in str(fault.value)
    assert "\n" not in str(fault.value)


def test_an_urgent_caller_is_known_in_any_case_and_however_padded(file):
    file.write_text("[rules]\nurgent_callers = ['ct1 ']")
    assert [load(file).rules.is_urgent(each) for each in ("CT1", "CT10")] == [True, False]


def test_the_template_is_valid_as_written_and_with_every_example_switched_on(file):
    write_template(file)
    assert (load(file).destinations[0].name, file.stat().st_mode & 0o077) == ("pacs", 0)
    with pytest.raises(UserError, match="exists"):
        write_template(file)
    file.write_text(re.sub(r"^#(?=\S)", "", file.read_text(), flags=re.MULTILINE))
    assert load(file).rules.max_study_age_days == 7


def test_the_manual_names_every_key():
    def keys(model):
        for name, field in model.model_fields.items():
            yield name
            inner = getattr(field.annotation, "__args__", [field.annotation])[0]
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                yield from keys(inner)

    manual = (ROOT / "docs/configuration.md").read_text()
    assert not [key for key in keys(Settings) if not re.search(rf"[`\[.]{key}[`\]]", manual)]


def test_check_says_a_line_about_each_thing_and_fails_if_one_does(file):
    dead = free_port()
    settings = {
        "dicom": {"port": free_port()},
        "web": {"port": free_port()},
        "broker": {"url": f"redis://:hunter2@127.0.0.1:{dead}"},
        "destinations": [
            {"name": "pacs", "ae_title": "PACS", "host": "127.0.0.1", "port": dead},
            {"name": "archive", "url": f"http://127.0.0.1:{dead}/dicom-web"},
        ],
    }
    file.write_text(toml(settings))
    done = pulmonode(file.parent, "check")
    assert [line.split(":")[0].split() for line in done.stdout.splitlines()] == [
        ["ok", "models"],
        ["ok", "disk"],
        ["ok", "DICOM"],
        ["ok", "web"],
        ["FAIL", "broker"],
        ["FAIL", "destination", "pacs"],
        ["FAIL", "destination", "archive"],
        ["FAIL", "priors", "from", "pacs"],
    ]
    assert (done.returncode, done.stderr, "hunter2" in done.stdout) == (1, "", False)
    assert list(file.parent.iterdir()) == [file]


def test_help_loads_nothing_heavy():
    code = "import sys, dicom_node.cli; print(*{'numpy', 'pydicom', 'pydantic', 'celery'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "\n"

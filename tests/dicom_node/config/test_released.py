"""Every key, variable and command that the manual of 0.1.0 gives still works, and means the same."""

import json
import shlex

import pytest
from typer.main import get_command

from dicom_node.cli import app
from dicom_node.config.loading import load
from tests.peers import certificates, toml

TOKEN = "sixteen-characters-or-more"
DEFAULTS = {
    "log_format": "text",
    "dicom": {"ae_title": "PULMONODE", "host": "127.0.0.1", "port": 11112, "callers": []},
    "web": {"host": "127.0.0.1", "port": 8104, "clients": []},
    "rules": {"callers": [], "max_thickness_mm": 5},
    "priors": {"compare": True, "wait_seconds": 60},
    "timing": {"pause_seconds": 0.5, "quiet_seconds": 5, "long_wait_seconds": 120, "deadline_seconds": 1800},
    "jobs": {"attempts": 3, "lease_seconds": 30, "time_limit_seconds": 600, "memory_limit_mb": 8192},
    "worker": {"processes": 1},
    "storage": {"keep_days": 7, "min_free_mb": 1024},
    "limits": {"object_mb": 2048, "request_mb": 16384, "images_per_study": 20000, "associations": 64},
}


@pytest.fixture(scope="module")
def every_key(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    tls = {name: str(path) for name, path in certificates(folder).items()}
    pacs = {"name": "pacs", "ae_title": "PACS", "host": "pacs.example.org", "port": 2762, "tls": tls}
    return {
        "data_dir": str(folder / "data"),
        "log_format": "json",
        "dicom": {
            "ae_title": "LUNG",
            "host": "0.0.0.0",
            "port": 104,
            "callers": [{"ae_title": "*", "address": "192.0.2.0/24"}],
            "tls": tls,
        },
        "web": {
            "host": "0.0.0.0",
            "port": 443,
            "public_url": "https://pulmonode.example.org/",
            "clients": [{"name": "router", "token": TOKEN, "read": True}],
            "tls": tls,
        },
        "destinations": [
            pacs | {"objects": ["pdf"], "wait_for_study": True, "rejection_notes": True},
            {"name": "basic", "url": "https://example.org/dicom-web", "username": "us", "password": "[1]"},
            {"name": "bearer", "url": "http://example.org/dicom-web", "token": "short"},
        ],
        "rules": {
            "callers": ["CT1"],
            "urgent_callers": ["CT_EMERGENCY"],
            "description_includes": ["chest"],
            "description_excludes": ["biopsy"],
            "max_thickness_mm": 3,
            "min_patient_age_years": 18,
            "max_study_age_days": 7,
        },
        "analysis": {"method": "firmino", "min_confidence": 0.5, "guideline": "lung-rads"},
        "priors": {"compare": False, "ask": ["basic"], "wait_seconds": 9},
        "timing": {"pause_seconds": 1, "quiet_seconds": 2, "long_wait_seconds": 3, "deadline_seconds": 4},
        "jobs": {"attempts": 1, "lease_seconds": 2, "time_limit_seconds": 3, "memory_limit_mb": 4},
        "worker": {
            "processes": 2,
            "threads": 3,
            "models": str(folder),
            "token": "1234567890123456",
            "node_url": "https://pulmonode.example.org:8104/",
            "tls": tls,
        },
        "broker": {"url": "rediss://:password@redis.example.org:6379/0", "tls": tls},
        "storage": {"keep_days": 0.5, "min_free_mb": 1},
        "webhook": {"url": "https://chat.example.org/hooks/secret", "token": TOKEN, "tls": tls},
        "limits": {"object_mb": 1, "request_mb": 2, "images_per_study": 3, "associations": 4},
    }


def assert_holds(loaded, given):
    if isinstance(given, dict):
        for key, value in given.items():
            assert_holds(getattr(loaded, key), value)
    elif isinstance(given, list):
        for each, value in zip(loaded, given, strict=True):
            assert_holds(each, value)
    else:
        loaded = loaded.get_secret_value() if hasattr(loaded, "get_secret_value") else loaded
        assert (str(loaded) if isinstance(given, str) else loaded) == given


def test_the_defaults(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_holds(load(), DEFAULTS | {"data_dir": str(tmp_path / "pulmonode-data")})


def test_every_key_in_the_file_of_the_current_folder(every_key, tmp_path, monkeypatch):
    (tmp_path / "pulmonode.toml").write_text(toml(every_key))
    monkeypatch.chdir(tmp_path)
    assert_holds(load(), every_key)


def test_every_key_as_a_variable(every_key, tmp_path, monkeypatch):
    def export(name, value):
        if isinstance(value, dict):
            for key, each in value.items():
                export(f"{name}__{key}", each)
        else:
            monkeypatch.setenv(name.upper(), value if isinstance(value, str) else json.dumps(value))

    for key, value in every_key.items():
        export(f"PULMONODE_{key}", value)
    monkeypatch.setenv("PULMONODE_DATA", "for the tests")
    monkeypatch.setenv("PULMONODE_PORT_8104_TCP", "as Kubernetes sets it")
    monkeypatch.chdir(tmp_path)
    assert_holds(load(), every_key)


def parse(line):
    name, *words = shlex.split(line)
    return get_command(app).commands[name].make_context(name, words).params


@pytest.mark.parametrize(
    "line",
    [
        "demo",
        "demo . --once",
        "analyze . --out results --stages --prior . --models .",
        "analyze . --out results --method firmino --min-confidence 0.1 --guideline bts",
        "init --config pulmonode.toml",
        "cut .",
        "evaluate . --split validation --out report --method firmino --min-confidence 0.1 --models .",
        "train . --out models --method firmino --effort 0.1",
    ],
)
def test_a_command_without_a_node_takes_its_options(line):
    options = {word[2:].replace("-", "_") for word in line.split() if word.startswith("--")}
    assert options <= {name for name, value in parse(line).items() if value}


@pytest.mark.parametrize("line", ["check", "serve", "worker", "status --json", "invite NAME", "backup DIR"])
def test_a_command_of_the_node_takes_its_file_from_the_option_or_else_the_variable(line, monkeypatch):
    monkeypatch.setenv("PULMONODE_CONFIG", "variable.toml")
    assert str(parse(line)["config"]) == "variable.toml"
    assert str(parse(f"{line} --config option.toml")["config"]) == "option.toml"

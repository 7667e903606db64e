"""Reads the settings from one TOML file and from PULMONODE_* variables, and says what is wrong with them."""

import difflib
import os
import re
import secrets
import tomllib
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails
from pydantic_settings import EnvSettingsSource

from dicom_node.config.errors import UserError
from dicom_node.config.settings import Settings

PREFIX = "PULMONODE_"
DEFAULT_FILE = Path("pulmonode.toml")


def load(path: Path | None = None) -> Settings:
    """Read and validate the settings. Raises `UserError`, with a line for each wrong key.

    Without a path it reads `pulmonode.toml` in the current folder if there is one, else gives the defaults.
    """
    if path is None and DEFAULT_FILE.exists():
        path = DEFAULT_FILE
    _refuse_mistyped_variables()
    values = _merge(_file(path) if path else {}, _Environment()())
    try:
        return Settings.model_validate(values, context={"folder": path.parent if path else Path()})
    except ValidationError as error:
        raise UserError(
            "\n".join(f"{path or 'Settings'}: {_explain(each)}" for each in error.errors())
        ) from None


def _file(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. `pulmonode init` writes one.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        pasted = sorted({unicodedata.name(each).lower() for each in re.findall("[\u00a0\u200b‘’“”]", text)})
        hint = f". Pasted text has left in it: {', '.join(pasted)}." if pasted else ""
        raise UserError(f"{path} is not valid TOML: {error}{hint}") from None
    if not values:  # more likely a failed save than a wish for a node that sends its results nowhere
        raise UserError(
            f"{path} is empty: it sets no key. Restore it, or delete it and run `pulmonode init`."
        )
    return values


class _Environment(EnvSettingsSource):
    """The settings in the environment: PULMONODE_DICOM__PORT is dicom.port, and a list is JSON."""

    def __init__(self) -> None:
        super().__init__(cast(Any, Settings), env_prefix=PREFIX, env_nested_delimiter="__")

    def decode_complex_value(self, field_name: str, field: FieldInfo, value: Any) -> Any:
        """Leave what is not JSON to validation, whose error names the key and does not quote the value."""
        with suppress(ValueError):
            return super().decode_complex_value(field_name, field, value)
        return value


def _refuse_mistyped_variables() -> None:
    """Raise `UserError` for a variable with a misspelt section, which pydantic-settings would pass over.

    One that looks like no setting is let be: PULMONODE_CONFIG, or what Kubernetes sets for a service of our
    name.
    """
    for name in sorted(name for name in os.environ if name.startswith(PREFIX)):
        first, nested, _ = name.removeprefix(PREFIX).lower().partition("__")
        if first in Settings.model_fields:
            continue
        if nested:
            raise UserError(f"{name}: {_unknown_key((first,))}")
        section, _, key = first.partition("_")
        if section in Settings.model_fields and key in _keys_beside((section, key)):
            meant = f"{PREFIX}{section}__{key}".upper()
            raise UserError(f"{name}: two underscores follow the section, as in {meant}")


def _merge(base: Any, override: Any) -> Any:
    if isinstance(base, dict) and isinstance(override, dict):
        return base | {key: _merge(base.get(key), value) for key, value in override.items()}
    return override


def _explain(error: ErrorDetails) -> str:
    """Word a validation error for administrators. It never quotes the value, which may be a password."""
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in error["loc"])[1:]
    match error["type"]:
        case "extra_forbidden":
            return f"{key}: {_unknown_key(error['loc'])}"
        case "missing":
            return f"{key}: required"
        case "tuple_type" | "frozen_set_type":
            return f"{key}: expected a list, written [a, b] or as [[double bracket]] sections"
        case "model_type":
            return f"{key}: expected a section with keys of its own"
    return f"{key}: {error['msg'].removeprefix('Value error, ').replace('Input should be', 'expected')}"


def _unknown_key(location: tuple[int | str, ...]) -> str:
    known = _keys_beside(location)
    near = difflib.get_close_matches(str(location[-1]).lower(), known, n=1)
    return "unknown key; " + (f"did you mean {near[0]}?" if near else f"expected {', '.join(known)}")


def _keys_beside(location: tuple[int | str, ...]) -> list[str]:
    model: Any = Settings
    for part in location[:-1]:
        if isinstance(part, str):
            annotation = model.model_fields[part].annotation
            model = getattr(annotation, "__args__", [annotation])[0]
    return list(getattr(model, "model_fields", ()))


def write_template(path: Path) -> None:
    """Write a commented configuration, with fresh tokens, to a file that must not exist yet."""
    template = Path(__file__).with_name("template.toml").read_text()
    text = template.format(client_token=secrets.token_urlsafe(24), worker_token=secrets.token_urlsafe(24))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600, exist_ok=False)  # it will hold passwords
        path.write_text(text)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None

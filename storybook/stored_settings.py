"""The choices made on the Settings screen, stored in a file that only its owner can read.

A field that is set in the base `Settings`, by an environment variable or an argument, is locked
and overrides the stored value. A key is stored with its server's URL and is used only with it.
"""

import hashlib
import json
import re
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import platformdirs
from pydantic import (
    BaseModel,
    ConfigDict,
    SecretStr,
    TypeAdapter,
    ValidationError,
    field_serializer,
)

from storybook.errors import StorybookError, UnavailableError, format_validation_error
from storybook.files import atomic_output
from storybook.server_address import parse_server_address
from storybook.settings import Settings, read_settings

type ModelRole = Literal["writer", "captioner", "illustrator"]
type ServerRole = Literal["writer", "illustrator"]

SERVER_CHOICE = "server"
"""The stored model name that selects the role's stored server."""
_FIELD_PREFIXES: dict[ServerRole, str] = {"writer": "server", "illustrator": "image_server"}


class ServerConnection(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    url: str
    model: str | None = None
    key: SecretStr | None = None

    @property
    def host(self) -> str:
        return parse_server_address(self.url).host

    @property
    def public_url(self) -> str:
        """The URL without credentials or a query, either of which may be secret."""
        return re.sub(r"(?<=//)[^/]*@|\?.*", "", parse_server_address(self.url).base_url)

    def get_key(self) -> str | None:
        return self.key.get_secret_value() if self.key else None


class _StoredConnection(ServerConnection):
    @field_serializer("key", when_used="json")
    def _reveal_key(self, _key: SecretStr | None) -> str | None:
        return self.get_key()


class _SettingsFile(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)

    models: dict[ModelRole, str] = {}
    servers: dict[ServerRole, _StoredConnection] = {}


@dataclass(frozen=True)
class ServerLocks:
    """The environment variable that fixes each field of a server, or None."""

    url: str | None
    model: str | None
    key: str | None


class SettingsStore:
    """In hosted mode, the file is never read or written."""

    def __init__(self, base_settings: Settings) -> None:
        self._base = base_settings
        self._write_lock = threading.Lock()
        self.path = base_settings.settings_file or _get_default_path(base_settings.home)

    def resolve_settings(self) -> Settings:
        """Return the base settings, with the stored values in the fields that are not locked."""
        stored, _ = self._read_file()
        values: dict[str, Any] = {
            role: name
            for role, name in stored.models.items()
            if name not in ("auto", SERVER_CHOICE) and not self.get_model_lock(role)
        }
        for role, prefix in _FIELD_PREFIXES.items():
            is_selected = stored.models.get(role) == SERVER_CHOICE and not self.get_model_lock(role)
            server = self._resolve_server(role, stored)
            if server and (is_selected or self._get_base_field(role, "url")):
                values |= {f"{prefix}_{name}": value for name, value in server if value}
        return self._base.model_copy(update=values)

    def get_warning(self) -> str | None:
        """Return why the file is ignored, if it is."""
        return self._read_file()[1]

    def get_model_lock(self, role: ModelRole) -> str | None:
        """Return the environment variable that fixes the model of `role`, or None."""
        url_fields = [] if role == "captioner" else [f"{_FIELD_PREFIXES[role]}_url"]
        return self._find_variable(*url_fields, role)

    def get_server_locks(self, role: ServerRole) -> ServerLocks:
        prefix = _FIELD_PREFIXES[role]
        key_lock = self._find_variable(f"{prefix}_key")
        # A key from the environment fixes the URL too, or it could be sent to any address.
        url_lock = self.get_model_lock(role) or key_lock
        return ServerLocks(url_lock, self._find_variable(f"{prefix}_model"), key_lock)

    def get_server(self, role: ServerRole) -> ServerConnection | None:
        """Return the server that is configured for `role`, even if a local model is selected."""
        return self._resolve_server(role, self._read_file()[0])

    def build_connection(
        self, role: ServerRole, url: str, model: str = "", key: str = ""
    ) -> ServerConnection:
        """Apply the locks to a form's values. A blank `key` means the one saved for `url`."""
        locks, current = self.get_server_locks(role), self.get_server(role)
        url = parse_server_address(url).base_url
        if current and (_is_same_address(current.url, url) or current.public_url == url):
            url = current.url
        elif locks.url:
            raise StorybookError(f"The server's address is fixed by {locks.url}.")
        elif "@" in url or "?" in url:
            raise StorybookError("The address cannot contain @ or ?. Enter a key in its own field.")
        else:
            current = None
        typed_key = SecretStr(key.strip()) if key.strip() and not locks.key else None
        return ServerConnection(
            url=url,
            model=self._get_base_field(role, "model") if locks.model else model.strip() or None,
            key=typed_key or (current.key if current else None),
        )

    def select_model(self, role: ModelRole, name: str) -> None:
        """Store `name`, which is "auto", `SERVER_CHOICE` or a value of the field `role`."""
        if variable := self.get_model_lock(role):
            raise StorybookError(f"The {role} is fixed by {variable}.")
        with self._write_lock:
            stored, _ = self._read_file()
            if name != SERVER_CHOICE:
                _validate_model_name(role, name)
            elif role not in stored.servers:
                raise StorybookError(f"Connect a server before choosing it as the {role}.")
            stored.models[role] = name
            self._write_file(stored)

    def save_server(self, role: ServerRole, url: str, model: str, key: str = "") -> None:
        """Store the server of `role` and select it. The arguments are `build_connection`'s."""
        with self._write_lock:
            connection = self.build_connection(role, url, model, key)
            stored, _ = self._read_file()
            if "@" in connection.url or "?" in connection.url:
                raise StorybookError("An address that contains @ or ? cannot be saved.")
            # A key from the environment is never copied to the file.
            saved_key = None if self.get_server_locks(role).key else connection.key
            stored.servers[role] = _StoredConnection(
                url=connection.url, model=connection.model, key=saved_key
            )
            if not self.get_model_lock(role):
                stored.models[role] = SERVER_CHOICE
            self._write_file(stored)

    def delete_server(self, role: ServerRole) -> None:
        """Delete the stored URL, model and key of `role`."""
        with self._write_lock:
            stored, _ = self._read_file()
            stored.servers.pop(role, None)
            if stored.models.get(role) == SERVER_CHOICE:
                del stored.models[role]
            self._write_file(stored)

    def _resolve_server(self, role: ServerRole, stored: _SettingsFile) -> ServerConnection | None:
        server = stored.servers.get(role)
        url = self._get_base_field(role, "url") or (server and server.url)
        if not url:
            return None
        values = dict(server) if server and _is_same_address(server.url, url) else {}
        for name in ("model", "key"):
            if self._find_variable(f"{_FIELD_PREFIXES[role]}_{name}"):
                values[name] = self._get_base_field(role, name)
        return ServerConnection.model_validate(values | {"url": url})

    def _get_base_field(self, role: ServerRole, name: str) -> Any:
        return getattr(self._base, f"{_FIELD_PREFIXES[role]}_{name}")

    def _find_variable(self, *field_names: str) -> str | None:
        locked_names = (name for name in field_names if name in self._base.model_fields_set)
        return next((f"STORYBOOK_{name.upper()}" for name in locked_names), None)

    def _read_file(self) -> tuple[_SettingsFile, str | None]:
        """Return the file's content and None, or the defaults and a warning."""
        if self._base.hosted:
            return _SettingsFile(), None
        try:
            stored = _SettingsFile.model_validate_json(self.path.read_bytes())
            for role, name in stored.models.items():
                if name != SERVER_CHOICE:
                    _validate_model_name(role, name)
            for server in stored.servers.values():
                parse_server_address(server.url)
        except (FileNotFoundError, NotADirectoryError):
            return _SettingsFile(), None
        except (OSError, ValidationError, StorybookError):
            # The cause is omitted, because it may quote a key.
            return _SettingsFile(), f"{self.path} is damaged or unreadable, so it is ignored."
        return stored, None

    def _write_file(self, stored: _SettingsFile) -> None:
        if self._base.hosted:
            raise StorybookError("Settings cannot be changed in hosted mode (STORYBOOK_HOSTED).")
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_output(self.path) as temporary_path:
            temporary_path.touch(mode=0o600)
            temporary_path.write_text(json.dumps(stored.model_dump(mode="json"), indent=2), "utf-8")


def load_settings() -> Settings:
    """Return the environment's settings combined with the stored ones."""
    return SettingsStore(read_settings()).resolve_settings()


def _get_default_path(library_directory: Path) -> Path:
    """Return a path outside the library, so that no copy of the library contains a key."""
    digest = hashlib.sha256(bytes(library_directory)).hexdigest()[:12]
    # On macOS and Windows, the configuration directory "storybook" is the default library.
    return platformdirs.user_config_path("storybook-settings", False) / f"{digest}.json"


def _validate_model_name(role: ModelRole, name: str) -> None:
    if role not in Settings.model_fields:
        raise StorybookError(f"There is no setting named {role}.")
    field_type: Any = Settings.model_fields[role].annotation
    try:
        TypeAdapter(field_type).validate_python(name)
    except ValidationError as error:
        raise StorybookError(format_validation_error(error, lambda _: role)) from None


def _is_same_address(first_url: str, second_url: str) -> bool:
    try:
        return parse_server_address(first_url).base_url == parse_server_address(second_url).base_url
    except UnavailableError:
        return False

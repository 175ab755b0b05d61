"""Chooses the Prefect server: the user's own, or else a local one that ebbtide manages."""

import contextlib
import os
import secrets
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..infra.local.daemon import Daemon
from ..infra.local.files import write_once
from ..spec import settings

# The variables that lead to a server, and their keys in the `api` table of a TOML file.
_API_KEYS = {
    "PREFECT_API_URL": "url",
    "PREFECT_API_KEY": "key",
    "PREFECT_API_AUTH_STRING": "auth_string",
}


@dataclass(frozen=True)
class LocalServer:
    ui: str
    password_file: Path
    """Holds `USER:PASSWORD`, which is what the UI's login asks for."""


def daemon() -> Daemon:
    module = "ebbtide.deployments.server_process"
    return Daemon("local Prefect server", module, settings.home() / "prefect", 600)


def password_file(folder: Path) -> Path:
    """The file in the server's folder that holds its login. One is generated on first use."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_once(path := folder / "password", f"ebbtide:{secrets.token_urlsafe(18)}")
    return path


def has_own_server() -> bool:
    if os.environ.get("PREFECT_API_URL") or "PREFECT_API_URL" in _folder_settings():
        return True
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    profiles = _table(Path(os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml"))
    active = os.environ.get("PREFECT_PROFILE") or profiles.get("active")
    return bool(profiles.get("profiles", {}).get(active, {}).get("PREFECT_API_URL"))


def use_server() -> LocalServer | None:
    """Point this process and its children at a server. Call it before Prefect is imported."""
    if has_own_server():
        # Our child processes run in other folders, where Prefect would not find these.
        os.environ |= {k: v for k, v in _folder_settings().items() if not os.environ.get(k)}
        return None
    server = daemon()
    url = server.ensure()["url"]
    login = password_file(server.folder)
    unproxied = ",".join(filter(None, [os.environ.get("no_proxy"), os.environ.get("NO_PROXY")]))
    os.environ |= {
        "PREFECT_API_URL": f"{url}/api",
        "PREFECT_UI_URL": url,
        "PREFECT_API_AUTH_STRING": login.read_text().strip(),
        "PREFECT_HOME": str(server.folder),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), f"{unproxied},127.0.0.1".lstrip(",")),
    }
    return LocalServer(url, login)


def _folder_settings() -> dict[str, str]:
    """The server and login that Prefect reads from files in the current folder, as variables."""
    found: dict[str, Any] = {}
    # In Prefect's order of precedence, the lowest first.
    for api in (
        _table(Path("pyproject.toml"), "tool", "prefect", "api"),
        _table(Path("prefect.toml"), "api"),
    ):
        found |= {variable: api[key] for variable, key in _API_KEYS.items() if key in api}
    if os.path.isfile(".env"):
        from dotenv import dotenv_values

        with contextlib.suppress(OSError, ValueError):
            found |= {name.upper(): value for name, value in dotenv_values(".env").items()}
    return {variable: str(found[variable]) for variable in _API_KEYS if found.get(variable)}


def _table(path: Path, *keys: str) -> dict[str, Any]:
    """The table under those keys in a TOML file. Empty if there is none, or the file is broken."""
    try:
        table: Any = tomllib.loads(path.read_text())
        for key in keys:
            table = table[key]
    except (OSError, ValueError, KeyError, TypeError):
        return {}
    return table if isinstance(table, dict) else {}

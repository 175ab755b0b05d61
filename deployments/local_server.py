"""Chooses the Prefect server: the user's own, or else a local one that ebbtide manages."""

import os
import secrets
import tomllib
from dataclasses import dataclass
from pathlib import Path

from ..infra.local.daemon import Daemon
from ..infra.local.files import write_once
from ..spec import settings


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
    if os.environ.get("PREFECT_API_URL"):
        return True
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    try:
        path = Path(os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml")
        profiles = tomllib.loads(path.read_text())
    except (OSError, ValueError):
        return False
    active = os.environ.get("PREFECT_PROFILE") or profiles.get("active")
    return bool(profiles.get("profiles", {}).get(active, {}).get("PREFECT_API_URL"))


def use_server() -> LocalServer | None:
    """Point this process and its children at a server. Call it before Prefect is imported."""
    if has_own_server():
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

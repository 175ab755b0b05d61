"""One real Prefect server for a whole test session, started the way a first run starts it."""

from pathlib import Path

from ebbtide.infra.daemon import Daemon


def daemon(home):
    return Daemon(
        "Prefect server", "ebbtide.deployments.server_process", Path(home) / "prefect", 600
    )


def client_env(home):
    server = daemon(home)
    url = server.ensure()["url"]
    return {
        "PREFECT_API_URL": f"{url}/api",
        "PREFECT_API_AUTH_STRING": (server.folder / "password").read_text().strip(),
    }

"""Whether the user has a Prefect server of their own."""

import os

import pytest

from ebbtide.deployments.local_server import has_own_server, use_server

URL = "http://prefect.invalid/api"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (".env", f"export PREFECT_API_URL='{URL}'", True),
        (".env", f"# PREFECT_API_URL={URL}\nOTHER=1", False),
        ("prefect.toml", f'[api]\nurl = "{URL}"', True),
        ("prefect.toml", "api = 1", False),
        ("prefect.toml", "not TOML", False),
        ("pyproject.toml", f'[tool.prefect]\napi.url = "{URL}"', True),
        ("pyproject.toml", f'[api]\nurl = "{URL}"', False),
        ("profiles.toml", f'active = "a"\n[profiles.a]\nPREFECT_API_URL = "{URL}"', True),
        ("profiles.toml", f'active = "b"\n[profiles.a]\nPREFECT_API_URL = "{URL}"', False),
    ],
)
def test_a_url_counts_wherever_prefect_reads_it(tmp_path, monkeypatch, name, text, expected):
    for variable in ("PREFECT_API_URL", "PREFECT_PROFILE", "PREFECT_PROFILES_PATH"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(text)
    assert has_own_server() is expected


def test_child_processes_get_the_folders_server_and_login(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"PREFECT_API_KEY": "given"})
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prefect.toml").write_text('[api]\nurl = "old"\nkey = "old"\nauth_string = "a:b"')
    (tmp_path / ".env").write_text(f"PREFECT_API_URL={URL}\nOTHER=1")
    assert use_server() is None
    assert dict(os.environ) == {
        "PREFECT_API_URL": URL,
        "PREFECT_API_KEY": "given",
        "PREFECT_API_AUTH_STRING": "a:b",
    }

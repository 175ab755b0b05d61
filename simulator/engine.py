"""Lends this computer's docker or podman to the simulated machines.

Each machine's containers carry a label, by which they stop with its power and go with its disk.
"""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

_LABEL = "ebbtide.simulated-disk"
_HAS_CONTAINERS = ".simulated-containers"
# What tells a client where its engine and its settings are.
_INHERITED = re.compile(
    r"HOME|PATH|XDG_\w+|DBUS_SESSION_BUS_ADDRESS|DOCKER_(HOST|CONTEXT|TLS\w*|CERT_PATH)"
    r"|CONTAINERS?_(HOST|CONNECTION|(STORAGE_|REGISTRIES_)?CONF)"
)
# A simulated machine's GPUs are not this computer's, and only root may raise the limits.
_CLIENT = """\
#!/bin/sh
if [ "$1" = create ]; then
  : > "$HOME/{marker}"
  shift
  for word; do
    shift
    case $word in --gpus=* | --device=* | --ulimit=*) ;; *) set -- "$@" "$word" ;; esac
  done
  set -- create "--label={label}=$HOME" "$@"
fi
exec env {variables} {program} "$@"
"""


def programs_folder(home: Path) -> Path:
    """It is on every machine's PATH, and empty until a run needs an engine."""
    return home / "engine"


def install(home: Path) -> bool:
    """Writes the machines' client. False if no engine answers."""
    for name in ("docker", "podman"):
        if (program := shutil.which(name)) and _call(program, "ps", "-q") is not None:
            break
    else:
        return False
    inherited = [f"{key}={value}" for key, value in os.environ.items() if _INHERITED.fullmatch(key)]
    client = _CLIENT.format(
        marker=_HAS_CONTAINERS,
        label=_LABEL,
        variables=shlex.join(inherited),
        program=shlex.quote(program),
    )
    scripts = dict.fromkeys(("docker", "podman", "nvidia-ctk"), "#!/bin/sh\nexit 1\n")
    (folder := programs_folder(home)).mkdir(parents=True, exist_ok=True)
    for file, text in (scripts | {name: client, "engine": client}).items():
        (draft := folder / f".{file}-{os.getpid()}").write_text(text)
        draft.chmod(0o755)
        draft.replace(folder / file)
    return True


def stop_containers(home: Path, disk: Path) -> None:
    for name in _containers(home, disk):
        _call(_client(home), "kill", name)


def remove_containers(home: Path, disk: Path) -> None:
    for name in _containers(home, disk):
        # Docker leaves root's files in the workdir, which another user could not erase.
        if os.geteuid() and _call(_client(home), "start", name) is not None:
            _call(_client(home), "exec", name, "chmod", "-R", "a+rwX", str(disk / "workdir"))
            _call(_client(home), "kill", name)
        _call(_client(home), "rm", "--force", "--volumes", name)


def _containers(home: Path, disk: Path) -> list[str]:
    if not (disk / _HAS_CONTAINERS).exists():
        return []
    return (_call(_client(home), "ps", "-aq", f"--filter=label={_LABEL}={disk}") or "").split()


def _client(home: Path) -> str:
    return str(programs_folder(home) / "engine")


def _call(*command: str) -> str | None:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command, input="", capture_output=True, text=True, check=True, timeout=60
        ).stdout
    return None

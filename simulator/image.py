"""What a simulated machine finds installed, and the variables it starts with."""

import os
import re
import shlex
import site
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

from .machines import Machine
from .private_root import LINKS

# The interpreter behind the worker's virtual environment, if it has one.
PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))

_INHERITED = re.compile(
    r"(https?|all|no)_proxy|ssl_cert_(file|dir)|(requests|curl)_ca_bundle|git_ssl_cainfo"
    r"|pip_((extra_)?index_url|trusted_host|cert|client_cert|find_links|no_index|config_file)"
    r"|uv_((default_)?index|(extra_)?index_url|native_tls)"
    r"|hf_endpoint|hf_hub_(disable_xet|(download|etag)_timeout)",
    re.IGNORECASE,
)
# These would act on the worker's own environment.
_WITHHELD = re.compile(r"python.*|pip[\d.]*|activate.*|uvx?|ebbtide", re.IGNORECASE)

_SUDO = """\
[ "$1" = -n ] && shift
case "$*" in
  poweroff | "shutdown -h now" | "shutdown -P now" | "systemctl poweroff") exec kill {init} ;;
  "ln -sfnT /"*) printf '%s\\n' "$4" "$3" >> "$HOME/{links}"; exit ;;
  "rm /"*) [ $# = 2 ] && [ -L "$2" ] && printf '%s\\n\\n' "$2" >> "$HOME/{links}" && exit ;;
  # A link hides what this computer has at its path, and makes the folders above it.
  "mkdir -p /"* | "mv -T /"*) [ -z "${{EBBTIDE_JOB_FOLDER-}}" ] && exit ;;
esac
echo "sudo: a simulated machine has no root, so only poweroff is allowed" >&2
exit 1"""
_NO_DRIVER = """\
echo "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver." \\
  "Make sure that the latest NVIDIA driver is installed and running."
exit 9"""


class Boot(NamedTuple):
    """What a machine's programs need to know of this boot."""

    folder: Path
    init_pid: int
    gpu_load: Path
    engine: Path

    @property
    def sockets(self) -> Path:
        return self.folder / "sockets"


def install(machine: Machine, home: Path, boot: Boot) -> dict[str, str]:
    """Lays out a machine's programs and home, and returns its environment."""
    programs = boot.folder / "bin"
    programs.mkdir(parents=True)
    boot.sockets.touch()
    # The host's own would list the host's sockets.
    _script(programs / "ss", f"exec cat {shlex.quote(str(boot.sockets))}")
    _script(programs / "python3", f'exec {shlex.quote(PYTHON)} "$@"')
    _script(programs / "sudo", _SUDO.format(init=boot.init_pid, links=LINKS))
    _script(programs / "nvidia-smi", _nvidia_smi(machine, boot.gpu_load))
    # The packages' commands, such as torchrun, belong to the image as the packages do.
    for command in Path(sysconfig.get_path("scripts")).glob("*"):
        if not _WITHHELD.fullmatch(command.name) and not (programs / command.name).exists():
            (programs / command.name).symlink_to(command)
    path = f"{programs}:{boot.engine}:/usr/local/bin:/usr/bin:/bin"
    home.mkdir(parents=True, exist_ok=True)
    # A login shell reads /etc/profile first, which resets PATH.
    (home / ".bash_profile").write_text(f"export PATH={shlex.quote(path)}\n")
    _share_packages(home / ".local")
    return {
        **inherited_variables(),
        "HOME": str(home),
        "PATH": path,
        "LANG": "C.UTF-8",
        "SHELL": "/bin/bash",
        "PYTHONUSERBASE": str(home / ".local"),
    }


def _share_packages(user_base: Path) -> None:
    # The user's site folder is the one place that both python3 and a virtual environment made with
    # --system-site-packages read, after the environment's own packages.
    scheme = sysconfig.get_preferred_scheme("user")
    folder = Path(sysconfig.get_path("purelib", scheme, {"userbase": str(user_base)}))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "image.pth").write_text("".join(package_lines()))


def package_lines() -> list[str]:
    """The lines of a .pth file that gives another Python the packages of this one."""
    sources = site.getsitepackages()
    if site.ENABLE_USER_SITE:
        sources.insert(0, site.getusersitepackages())
    return [f"import site; site.addsitedir({source!a})\n" for source in sources]


def inherited_variables() -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
    for config in (Path.home() / ".config/pip/pip.conf", Path.home() / ".pip/pip.conf"):
        if config.is_file():
            variables.setdefault("PIP_CONFIG_FILE", str(config))
    if any(name.lower().endswith("_proxy") for name in variables):
        # The machine's metadata server is on loopback.
        listed = variables.get("no_proxy") or variables.get("NO_PROXY")
        direct = listed if listed == "*" else ",".join(filter(None, [listed, "127.0.0.1"]))
        variables["no_proxy"] = variables["NO_PROXY"] = direct
    return variables


def _nvidia_smi(machine: Machine, load: Path) -> str:
    if not (machine.gpu_count and machine.has_driver):
        return _NO_DRIVER
    script = str(Path(__file__).with_name("nvidia_smi.py"))
    facts = [machine.gpu_model, str(machine.gpu_count), str(machine.gpu_memory), machine.id]
    return f'exec {shlex.join([PYTHON, "-IS", script, *facts, str(load)])} "$@"'


def _script(path: Path, body: str) -> None:
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)

"""Makes `conda activate` work in the job's shell, which reads no start-up files."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
from pathlib import Path

# Each of these prints the shell commands that activate or deactivate an environment.
_ARGUMENTS = {
    "conda": 'shell.posix "$@"',
    "mamba": 'shell "$@" --shell bash',
    "micromamba": 'shell "$@" --shell bash',
}
_INSTALLATIONS = ("~/miniconda3", "~/miniforge3", "~/anaconda3", "/opt/conda")
# Tools such as uv would go on installing into the job's virtual environment while it is named.
_FUNCTION = """\
{name}() {{
  case "${{1-}}" in
    activate | deactivate)
      local commands
      commands=$({program} {arguments}) || return
      unset VIRTUAL_ENV
      eval "$commands" ;;
    *) {program} "$@" ;;
  esac
}}
"""


def shell_functions(path: str) -> str:
    """A bash function for each of the tools that is installed, so `command -v` stays truthful."""
    folders = [f"{os.path.expanduser(prefix)}/bin" for prefix in _INSTALLATIONS]
    search = os.pathsep.join([path, *_initialised(), *folders])
    return "".join(
        _FUNCTION.format(name=name, program=shlex.quote(program), arguments=arguments)
        for name, arguments in _ARGUMENTS.items()
        if (program := shutil.which(name, path=search))
    )


def functions_on_path() -> str:
    """The same for a container, where only the shell itself can tell what is installed."""
    return "".join(
        f"if command -v {name} >/dev/null; then\n"
        f"{_FUNCTION.format(name=name, program=f'command {name}', arguments=arguments)}fi\n"
        for name, arguments in _ARGUMENTS.items()
    )


def _initialised() -> list[str]:
    """The folders of the programs that `conda init` and its like have entered in ~/.bashrc."""
    with contextlib.suppress(OSError):
        text = (Path.home() / ".bashrc").read_text("utf-8", "replace")
        return re.findall(r"'(/[^'\n]*)/(?:conda|mamba|micromamba)'", text)
    return []

"""The supervisor as one file, and the shell commands that install and call it."""

import functools
import hashlib
import io
import zipfile
from pathlib import Path

from .. import supervisor
from ..supervisor.programs import ELEVATE

# Older Deep Learning images keep their packages in conda, which only a login puts on the PATH.
_PYTHON = (
    "P=$(command -v python3) || { echo 'the image has no python3' >&2; exit 1; }; "
    'if [ "$P" = /usr/bin/python3 ] && [ -x /opt/conda/bin/python3 ]; '
    "then P=/opt/conda/bin/python3; fi"
)


@functools.cache
def zipapp() -> bytes:
    buffer = io.BytesIO()
    sources = sorted(Path(supervisor.__file__).parent.glob("*.py"))
    files = {f"supervisor/{path.name}": path.read_bytes() for path in sources}
    files["__main__.py"] = b"from supervisor.commands import main\nmain()\n"
    with zipfile.ZipFile(buffer, "w") as bundle:
        for name, data in files.items():
            bundle.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def install_command() -> str:
    """Takes the zipapp on stdin. Its name holds its digest, so a running one is never changed."""
    path, size = _path(), len(zipapp())
    return (
        f"mkdir -p ~/.ebbtide && chmod 700 ~/.ebbtide && head -c {size} > {path}.$$ && "
        f"[ $(wc -c < {path}.$$) -eq {size} ] && mv {path}.$$ {path}"
    )


def call_command(verb: str, *, in_container: bool = False) -> str:
    return f'{_PYTHON}; exec "$P" {_path()} {verb} {ELEVATE * in_container}'


def _path() -> str:
    return f"~/.ebbtide/supervisor-{hashlib.sha256(zipapp()).hexdigest()[:12]}.pyz"

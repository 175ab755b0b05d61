"""A shell, or one command, on a run's machine."""

import contextlib
import os
import shlex
import shutil
import signal
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..runner import JobError
from .channel import ConnectionLostError, Link, Process, RemoteError, Terminal, wait
from .host import Host
from .job_config import has_engine
from .visit import Visit, reaching

# The script would export a prompt of "(venv) " alone, which an image with no bashrc then keeps.
_ACTIVATE = "VIRTUAL_ENV_DISABLE_PROMPT=1 . ~/.ebbtide/venv/bin/activate"
_ENTER = f"cd ~/workdir 2>/dev/null; [ ! -e ~/.ebbtide/venv ] || {_ACTIVATE}"
# What OpenSSH's client exits with when the connection fails.
_LOST = 255


def shell_line(command: Sequence[str]) -> str:
    """A command of one word is a line of shell. Several words reach the program as they are."""
    return command[0] if len(command) == 1 else shlex.join(command)


def open_shell(
    visit: Visit,
    rank: int,
    command: Sequence[str],
    secrets: Mapping[str, str],
    on_host: bool = False,
) -> int:
    """Starts where the job runs, with its Python and variables, and returns the exit code.

    With `on_host`, it stays outside the job's container.
    """
    host = visit.host(rank)
    terminal = sys.stdin.isatty() and sys.stdout.isatty()
    screen = (
        Terminal(os.environ.get("TERM", "xterm"), shutil.get_terminal_size()) if terminal else None
    )
    with reaching(host):
        connection = host.connect()
        way_in = None if on_host or not has_engine(visit.context) else _way_in(host, terminal)
        with _exporting(connection, visit.variables(rank) | dict(secrets)) as pipe:
            line = _in_container(way_in, pipe, command) if way_in else _on_host(pipe, command)
            process = connection.start(line, screen)
        with _raw_terminal(process) if terminal else contextlib.nullcontext():
            return _relay(process)


def _way_in(host: Host, terminal: bool) -> list[str] | None:
    try:
        way_in = host.ask("enter", terminal=terminal)
    except RemoteError as error:
        raise JobError(f"{error}\nFor a shell outside the container, add --host.") from None
    if not way_in:
        print("The container does not run yet, so this is the machine itself.", file=sys.stderr)
    return way_in


def _on_host(pipe: str, command: Sequence[str]) -> str:
    return f'{_ENTER}; eval "$(cat {pipe})"; {shell_line(command) or "exec bash"}'


def _in_container(way_in: list[str], pipe: str, command: Sequence[str]) -> str:
    line = shlex.quote(shell_line(command) or 'exec "$0"')
    inside = f'. "$0"; shell=$(command -v bash || command -v sh); exec "$shell" -c {line} "$shell"'
    return f"exec {shlex.join([*way_in, 'sh', '-c', inside])} {pipe}"


@contextlib.contextmanager
def _exporting(connection: Link, variables: Mapping[str, str]) -> Iterator[str]:
    """Yields the path of a script that sets the variables, for a command that the block starts.

    It is a named pipe, so that no value is on a command line or on the disk.
    """
    folder = "~/.ebbtide/shared"
    pipe = f"{folder}/shell-{os.urandom(8).hex()}"
    try:
        with connection.command(f"mkdir -p {folder} && mkfifo -m 600 {pipe}") as channel:
            channel.finish()
    except RemoteError as error:  # a full disk is a good reason to want a shell
        print(f"This shell lacks the job's variables: {error}", file=sys.stderr)
        yield "/dev/null"
        return
    yield pipe
    lines = (f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    script = "".join(lines).encode("utf-8", "surrogateescape")
    with connection.command(f"head -c {len(script)} > {pipe}; rm -f {pipe}") as channel:
        channel.sink.write(script)
        channel.sink.flush()
        channel.finish()


def _relay(process: Process) -> int:
    async def send(data: bytes) -> None:
        if data:
            process.stdin.write(data)
            await process.stdin.drain()
        else:
            process.stdin.write_eof()

    def type_in() -> None:
        with contextlib.suppress(OSError, ConnectionLostError):
            while data := os.read(0, 1 << 16):
                wait(send(data))
            wait(send(b""))

    def show(source: Any, descriptor: int) -> None:
        with (
            contextlib.suppress(ConnectionLostError),
            open(descriptor, "wb", closefd=False) as sink,
        ):
            while data := wait(source.read(1 << 16)):
                sink.write(data)
                sink.flush()

    threading.Thread(target=type_in, daemon=True).start()
    errors = threading.Thread(target=show, args=(process.stderr, 2), daemon=True)
    errors.start()
    show(process.stdout, 1)
    errors.join()
    wait(process.wait_closed())
    code = process.returncode
    return _LOST if code is None else code if code >= 0 else 128 - code


@contextlib.contextmanager
def _raw_terminal(process: Process) -> Iterator[None]:
    import termios
    import tty

    async def resize() -> None:
        process.change_terminal_size(*shutil.get_terminal_size())

    settings = termios.tcgetattr(0)
    handler = signal.signal(signal.SIGWINCH, lambda *_: wait(resize()))
    tty.setraw(0, termios.TCSANOW)  # the default would discard what has been typed ahead
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, settings)
        signal.signal(signal.SIGWINCH, handler)

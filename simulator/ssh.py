"""A machine's SSH server. All of them share one event loop, which never takes the world's lock."""

import asyncio
import contextlib
import ipaddress
import os
import signal
import socket
import termios
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import asyncssh

from .event_loop import loop
from .machines import WORKER_ADDRESS, Machine
from .streams import CHUNK, Stream, pipes, terminal

# asyncssh's ChaCha20 is several times slower, and clients prefer it when it is offered.
CIPHERS = ["aes128-gcm@openssh.com", "aes256-gcm@openssh.com", "aes128-ctr", "aes256-ctr"]

# Starts a command, or a shell for None, with extra variables, on the descriptors
# [stdin, stdout, stderr, a pipe for the exit code].
Run = Callable[[str | None, dict[str, str], list[int]], None]
Session = asyncssh.SSHServerProcess[bytes]


def new_host_key() -> tuple[str, str]:
    key = asyncssh.generate_private_key("ssh-ed25519")
    return key.export_private_key().decode(), key.export_public_key().decode().strip()


class SshServer:
    def __init__(
        self, machine: Machine, admits: Callable[[str], bool], run: Run, home: Path, sockets: Path
    ) -> None:
        """`sockets` is a file that is to hold a line for each connection, as `ss` prints it."""
        self.carried = 0
        self._sockets = sockets
        self._admits = admits
        self._run = run
        self._connections: set[asyncssh.SSHServerConnection] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._options = asyncssh.SSHServerConnectionOptions(
            server_factory=lambda: _Login(machine, self._connections, self._list_sockets),
            server_host_keys=[asyncssh.import_private_key(machine.host_key)],
            process_factory=self._session,
            sftp_factory=lambda channel: _Files(channel, home),
            encoding=None,
            encryption_algs=CIPHERS,
            compression_algs=["none"],
            gss_host=None,
            agent_forwarding=False,
        )
        for address in filter(None, (machine.public_ip, machine.private_ip)):
            listener = _listen(machine.ports.get(address, 0))
            machine.ports[address] = listener.getsockname()[1]
            loop().call_soon_threadsafe(self._start, self._accept(listener, address))

    @property
    def connected(self) -> bool:
        return bool(self._connections)

    def adopt(self, client: socket.socket) -> None:
        """Serves a connection that a cloud's proxy has already let in."""
        loop().call_soon_threadsafe(self._start, self._serve_connection(client))

    def cut(self) -> None:
        asyncio.run_coroutine_threadsafe(self._abort(), loop()).result()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), loop()).result()

    def _list_sockets(self) -> None:
        line = f"0 0 127.0.0.1:22 {WORKER_ADDRESS}:50000\n"
        with contextlib.suppress(OSError):  # the machine has gone, or the disk is full
            (draft := self._sockets.with_suffix(".new")).write_text(line * len(self._connections))
            draft.replace(self._sockets)

    async def _abort(self) -> None:
        for connection in list(self._connections):
            connection.abort()

    async def _close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self._abort()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = loop().create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _accept(self, listener: socket.socket, address: str) -> None:
        with listener:
            while True:
                with contextlib.suppress(ConnectionError):
                    client, _ = await loop().sock_accept(listener)
                    self._start(self._greet(client, address))

    async def _greet(self, client: socket.socket, address: str) -> None:
        admitted = False
        try:
            admitted = await asyncio.to_thread(self._admits, address)
        finally:
            if not admitted:
                client.close()
        if admitted:
            with contextlib.suppress(OSError):
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await self._serve_connection(client)

    async def _serve_connection(self, client: socket.socket) -> None:
        with contextlib.suppress(OSError, asyncssh.Error):
            await asyncssh.run_server(client, options=self._options)

    async def _session(self, session: Session) -> None:
        if session.subsystem:
            session.stderr.write(b"A simulated machine has no subsystem but SFTP.\n")
            session.exit(1)
            return
        serving = asyncio.create_task(self._serve(session))
        try:
            await session.wait_closed()
        finally:
            # As under sshd, the command loses its streams but is not killed.
            serving.cancel()

    async def _serve(self, session: Session) -> None:
        try:
            code = await self._execute(session)
        except (OSError, asyncssh.Error):
            code = None
        if code is None:
            session.channel.get_connection().abort()
        elif code < 0:
            session.exit_with_signal(signal.Signals(-code).name.removeprefix("SIG"))
        else:
            session.exit(code)

    async def _execute(self, session: Session) -> int | None:
        """The command's exit code once its output has ended, or None if the machine went first."""
        user = session.get_extra_info("username")
        variables = {"USER": user, "LOGNAME": user}
        if session.term_type:
            variables["TERM"] = session.term_type
        ours, theirs = terminal(*session.term_size[:2]) if session.term_type else pipes()
        status, their_status = os.pipe()
        stdin, *outputs, exit_code = streams = [Stream(fd) for fd in (*ours, status)]
        feeding = asyncio.create_task(self._feed(session, stdin))
        writers = (session.stdout, session.stderr)
        relays = [asyncio.create_task(self._relay(*p)) for p in zip(outputs, writers, strict=False)]
        try:
            try:
                self._run(session.command, variables, [*theirs, their_status])
            finally:
                for fd in {*theirs, their_status}:
                    os.close(fd)
            self.carried += len(session.command or "")
            code = await exit_code.read()
            # A terminal's session ends with its shell, whatever still holds the terminal.
            await asyncio.wait(relays, timeout=1 if session.term_type else None)
            return int(code) if code else None
        finally:
            for task in (feeding, *relays):
                task.cancel()
            for stream in streams:
                stream.close()

    async def _feed(self, session: Session, stdin: Stream) -> None:
        while True:
            try:
                data = await session.stdin.read(CHUNK)
            except asyncssh.TerminalSizeChanged as size:
                with contextlib.suppress(termios.error):
                    termios.tcsetwinsize(stdin.fd, (size.height, size.width))
                continue
            except (asyncssh.SignalReceived, asyncssh.BreakReceived):
                continue
            except (OSError, asyncssh.Error):
                return
            if not data:
                stdin.close()
                return
            self.carried += len(data)
            with contextlib.suppress(OSError):
                await stdin.write(data)

    async def _relay(self, source: Stream, target: asyncssh.SSHWriter[bytes]) -> None:
        # Reading a terminal that its last process has left fails, in place of an end of file.
        with contextlib.suppress(OSError, asyncssh.Error):
            while data := await source.read():
                self.carried += len(data)
                target.write(data)
                await target.drain()


class _Login(asyncssh.SSHServer):
    def __init__(
        self,
        machine: Machine,
        connections: set[asyncssh.SSHServerConnection],
        on_change: Callable[[], None],
    ) -> None:
        self._machine = machine
        self._connections = connections
        self._on_change = on_change

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = conn
        self._connections.add(conn)
        self._on_change()

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.discard(self._connection)
        self._on_change()

    def connection_requested(
        self, dest_host: str, dest_port: int, orig_host: str, orig_port: int
    ) -> bool:
        """Forwards to this machine and its peers, which are all on loopback, and nowhere else."""
        with contextlib.suppress(ValueError):
            return ipaddress.ip_address(dest_host).is_loopback
        return dest_host == "localhost"

    def public_key_auth_supported(self) -> bool:
        return True

    def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        offered = key.export_public_key().decode().split()[:2]
        return any(line.split()[:2] == offered for line in self._machine.keys.get(username, []))


class _Files(asyncssh.SFTPServer):
    """SFTP, with the paths that a shell on the machine would use."""

    def __init__(self, channel: "asyncssh.SSHServerChannel[bytes]", home: Path) -> None:
        super().__init__(channel)
        self._home = bytes(home)

    def map_path(self, path: bytes) -> bytes:
        return os.path.join(self._home, path)

    def exit(self) -> None:
        self.channel.exit(0)  # scp fails without an exit status


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    listener.setblocking(False)
    return listener

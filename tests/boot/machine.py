"""One QEMU machine. Its network reaches nothing but the ports that a test hands it."""

import json
import subprocess

from ebbtide.infra.fleet import Node, NodeState
from ebbtide.infra.gcp.steps import USER
from ebbtide.jobs.ssh.connection import Connection
from ebbtide.tests.boot.image import image
from ebbtide.tests.support.lab import until
from ebbtide.tests.support.ports import free_port
from ebbtide.tests.support.sshd import KEY

SERVICES = "10.0.2.100"
"""The address at which the machine finds the test's own servers, each on its own port."""


class Machine:
    def __init__(self, folder, *, startup_script, user_data=b"#cloud-config\n{}", services=()):
        """`startup_script` runs as on Compute Engine, and `user_data` as on OCI."""
        self.folder, self.port = folder, free_port()
        self.node = Node("id-0", "vm-0", 0, "192.0.2.1", "127.0.0.1", USER)
        folder.mkdir(parents=True)
        forwards = [f"hostfwd=tcp:127.0.0.1:{self.port}-:22"]
        forwards += [
            f"guestfwd=tcp:{SERVICES}:{port}-cmd:socat - TCP:127.0.0.1:{port}" for port in services
        ]
        files = image()
        options = [
            ("-accel", "tcg"),
            ("-cpu", "max"),
            ("-m", "1024"),
            ("-display", "none"),
            ("-kernel", files / "vmlinuz"),
            ("-initrd", files / "initrd"),
            ("-append", "root=/dev/vda rw console=ttyS0 net.ifnames=0"),
            ("-drive", f"file={files / 'disk.raw'},format=raw,if=virtio,snapshot=on"),
            ("-drive", f"file={self._seed(startup_script, user_data)},format=raw,if=virtio"),
            ("-netdev", f"user,id=net,restrict=on,{','.join(forwards)}"),
            ("-device", "virtio-net-pci,netdev=net"),
            ("-device", "virtio-rng-pci"),
            ("-serial", f"file:{folder / 'console.log'}"),
            ("-monitor", "stdio"),
        ]
        with (folder / "qemu.log").open("wb") as log:
            command = ["qemu-system-x86_64", *(word for pair in options for word in pair)]
            self._qemu = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)

    @property
    def fate(self):
        return NodeState.RUNNING if self._qemu.poll() is None else NodeState.PREEMPTED

    def shell(self, command):
        """Run a command in a login of its own, and return its output."""
        key = KEY.export_private_key().decode()
        connection = Connection(("127.0.0.1", self.port), USER, key, [])
        try:
            with connection.command(command) as channel:
                output = channel.source.read().decode()
                channel.finish()
                return output
        finally:
            connection.close()

    def press_power_button(self):
        self._qemu.stdin.write(b"system_powerdown\n")
        self._qemu.stdin.flush()

    def take(self):
        self._qemu.kill()
        self._qemu.wait()

    def _seed(self, startup_script, user_data):
        """Write the NoCloud disk. Its vendor data does what a cloud's own agents would."""
        login = {
            "name": USER,
            "shell": "/bin/bash",
            "sudo": "ALL=(ALL) NOPASSWD:ALL",
            "ssh_authorized_keys": [KEY.export_public_key().decode().strip()],
        }
        script = "/var/lib/gce-startup-script"
        write = ["sh", "-c", f'printf %s "$0" > {script} && chmod 700 {script}', startup_script]
        files = {
            "meta-data": "instance-id: id-0\nlocal-hostname: vm-0\n",
            "vendor-data": f"#cloud-config\n{json.dumps({'users': [login], 'bootcmd': [write]})}",
        }
        files = {name: text.encode() for name, text in files.items()} | {"user-data": user_data}
        for name, content in files.items():
            (self.folder / name).write_bytes(content)
        command = ["genisoimage", "-quiet", "-o", "seed.iso", "-V", "cidata", "-J", "-r", *files]
        subprocess.run(command, cwd=self.folder, check=True)
        return self.folder / "seed.iso"


def wait_for(run, text):
    until(lambda: text in run.text() or run.told(text) or run.is_over(), text, 900)
    assert text in run.text() or run.told(text), (run.ending(), run.text(), run.said)

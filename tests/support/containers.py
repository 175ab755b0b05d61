"""Real podman with a store of the test's own, and a real registry that wants a password."""

import base64
import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from ebbtide.tests.support.lab import until
from ebbtide.tests.support.ports import free_port
from ebbtide.tests.support.sshd import listening

USER, PASSWORD = "trainer", "made-up-registry-password"
# bcrypt, the only kind that the registry takes, of that password.
_HASH = "$2y$04$vLwIlitmYFQVnPA0TbvmPeJ0ml1V286AtjewOBu/Y9KZ7Ppv4lNFm"
_CONTAINERS_CONF = """
[containers]
cgroups = "disabled"
netns = "host"
log_driver = "k8s-file"
default_ulimits = []
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "crun"
lock_type = "file"
tmp_dir = "{folder}/tmp"
[engine.runtimes]
crun = ["{folder}/bin/crun"]
"""
# crun refuses a machine that mounts both versions of cgroups, so it is shown only one.
_CRUN = """#!/bin/sh
hide='umount /sys/fs/cgroup/unified 2>/dev/null'
exec unshare --mount sh -c "$hide"'; exec /usr/bin/crun "$@"' - "$@"
"""


class Podman:
    """It needs root. `env` points a lab's podman at this store."""

    def __init__(self):
        # Short, because podman limits the length of its run folder's path.
        self.folder = folder = Path(tempfile.mkdtemp(prefix="podman-"))
        self.port = free_port()
        self.host = f"127.0.0.1:{self.port}"
        (folder / "bin").mkdir()
        _program(folder / "bin/crun", _CRUN)
        _program(folder / "bin/docker", "#!/bin/sh\nexit 1\n")  # never this computer's own engine
        settings = {
            "CONTAINERS_CONF": _CONTAINERS_CONF.format(folder=folder),
            "CONTAINERS_STORAGE_CONF": f'[storage]\ndriver = "vfs"\nrunroot = "{folder}/run"\n'
            f'graphroot = "{folder}/store"\n',
            "CONTAINERS_REGISTRIES_CONF": '[[registry]]\nlocation = "127.0.0.1"\ninsecure = true\n'
            f'[[registry]]\nlocation = "{self.host}"\ninsecure = true\n',
        }
        for name, text in settings.items():
            (folder / name).write_text(text)
        self.env = {name: str(folder / name) for name in settings}
        self.env["PATH"] = f"{folder}/bin:{os.environ['PATH']}"
        self._registry = self._serve()

    def __getstate__(self):
        """Another process may use it, but does not own its registry."""
        return {key: value for key, value in vars(self).items() if key != "_registry"}

    def __call__(self, *arguments):
        done = subprocess.run(
            ["podman", *map(str, arguments)],
            env=os.environ | self.env,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def publish(self, name, *changes, programs=(), applets=True, files=None):
        """Builds an image from busybox and these programs of the host, and leaves it only in the
        registry. `changes` are lines of a Dockerfile, such as `USER 1234`."""
        image, root = f"{self.host}/{name}", Path(tempfile.mkdtemp(dir=self.folder))
        for folder in ("bin", "etc", "root", "tmp"):
            (root / folder).mkdir()
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
        busybox = shutil.which("busybox")
        if applets:
            shutil.copy(busybox, root / "bin")
            for applet in subprocess.check_output([busybox, "--list"], text=True).split():
                with contextlib.suppress(FileExistsError):
                    (root / "bin" / applet).symlink_to("busybox")
        for program in programs:
            _copy_with_libraries(program, root)
        for path, text in (files or {}).items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
        archive = shutil.make_archive(str(root), "tar", root)
        self("import", "-q", *(f"--change={line}" for line in changes), archive, image)
        self("push", "-q", f"--creds={USER}:{PASSWORD}", image)
        self("rmi", image)
        return image

    def containers(self):
        return self("ps", "-aq").split()

    def files_holding(self, *secrets):
        """The files of the engine's own that hold any of these texts."""
        forms = [*secrets, base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()]
        folders = [str(self.folder / name) for name in ("store", "run", "tmp")]
        search = ["grep", "-rlF", "--devices=skip", *(f"-e{form}" for form in forms), *folders]
        return subprocess.run(search, capture_output=True, text=True, check=False).stdout.split()

    def close(self):
        self._registry.kill()
        self._registry.wait()
        self("rm", "--all", "--force", "--time=0")
        shutil.rmtree(self.folder)

    def _serve(self):
        (self.folder / "htpasswd").write_text(f"{USER}:{_HASH}\n")
        config = {
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": str(self.folder / "registry")}},
            "http": {"addr": self.host},
            "auth": {"htpasswd": {"realm": "test", "path": str(self.folder / "htpasswd")}},
        }
        (self.folder / "registry.yml").write_text(json.dumps(config))
        with (self.folder / "registry.log").open("wb") as log:
            command = ["docker-registry", "serve", self.folder / "registry.yml"]
            server = subprocess.Popen(command, stdout=log, stderr=log)
        until(lambda: listening(self.port), "the registry", 60)
        return server


def _program(path, text):
    path.write_text(text)
    path.chmod(0o755)


def _copy_with_libraries(program, root):
    """`program` is a name on PATH, or `name=program` to give it another."""
    name, _, source = program.partition("=")
    found = shutil.which(source or name)
    libraries = [
        w for w in subprocess.check_output(["ldd", found], text=True).split() if w[0] == "/"
    ]
    for path, target in [(found, f"/bin/{name}"), *zip(libraries, libraries, strict=True)]:
        (copy := root / target.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        shutil.copy(path, copy)

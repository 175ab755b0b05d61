"""What is asked of Docker for GPUs, which no test can run, and what a registry's answers mean."""

import base64
import glob
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ebbtide.infra.gcp.repositories import repository_of
from ebbtide.infra.images import Answer, RegistryError, look_up
from ebbtide.jobs.supervisor import engine
from ebbtide.jobs.supervisor.container import create_arguments
from ebbtide.jobs.supervisor.engine import Engine
from ebbtide.spec.models.container import Image

COMMON = ["--interactive", "--entrypoint=sh", "--user=0:0", "--no-healthcheck", "--stop-timeout=60"]
LIMITS = ["--ulimit=memlock=-1", "--ulimit=stack=67108864"]


def test_the_arguments_for_gpus(monkeypatch):
    """Docker's "GPU access" has `--gpus all`, and NVIDIA's "Support for CDI" podman's device."""
    nodes = {"/dev/nvidia*": ["/dev/nvidiactl", "/dev/nvidia0"], "/dev/infiniband": []}
    monkeypatch.setattr(glob, "glob", lambda pattern: list(nodes[pattern]))

    docker = create_arguments(Engine([], "docker"), {"/data": "/home/u/d"}, 8, None)
    podman = create_arguments(Engine([], "podman"), {}, 8, 2**34)

    assert docker == [
        *(*COMMON, "--network=host", "--ipc=host", "--security-opt=label=disable"),
        *("--gpus=all", "--device=/dev/nvidia0", "--device=/dev/nvidiactl", *LIMITS),
        "--volume=/home/u/d:/data",
    ]
    assert podman == [
        *(*COMMON, "--network=host", "--shm-size=17179869184", "--security-opt=label=disable"),
        *("--device=nvidia.com/gpu=all", *LIMITS),
    ]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A PATH of stand-ins that log their calls. apt-get installs what it is asked for."""
    (folder := tmp_path / "bin").mkdir()

    def program(name, body=""):
        (folder / name).write_text(f'#!/bin/sh\necho {name} "$@" >> {tmp_path}/calls\n{body}\n')
        (folder / name).chmod(0o755)

    for name in ("bash", "cp"):
        (folder / name).symlink_to(f"/bin/{name}")
    (folder / "sudo").write_text('#!/bin/sh\nshift; exec "$@"\n')
    (folder / "sudo").chmod(0o755)
    for name in ("systemctl", "packaged-docker", "packaged-nvidia-ctk"):
        program(name)
    install = "case $* in *docker.io*) p=docker;; *toolkit) p=nvidia-ctk;; *) exit;; esac"
    program("apt-get", f"{install}; cp {folder}/packaged-$p {folder}/$p")
    monkeypatch.setenv("PATH", str(folder))
    return lambda: (tmp_path / "calls").read_text().splitlines()


def test_a_bare_machine_gets_docker_and_the_toolkit_once(machine):
    notes = []

    for _ in range(2):
        assert engine.provide(True, notes.append, lambda _: None).program == "docker"

    assert [call for call in machine() if "update" not in call and " ps " not in call] == [
        "apt-get -qy -o DPkg::Lock::Timeout=300 install docker.io apparmor",
        "systemctl enable --now docker",
        "apt-get -qy -o DPkg::Lock::Timeout=300 install nvidia-container-toolkit",
        "packaged-nvidia-ctk runtime configure --runtime=docker",
        "systemctl restart docker",
    ]
    assert len(notes) == 1 and "Installing Docker and NVIDIA's container toolkit" in notes[0]


class TokenRegistry(BaseHTTPRequestHandler):
    """Hands out tokens as Docker Hub does: to anyone for `public`, and to `me` for the rest."""

    def do_HEAD(self):
        if self.path.startswith("/v2/busy/"):
            return self.answer(429)
        allowed = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if allowed == "all" or (allowed and self.path.startswith("/v2/public/")):
            return self.answer(200 if self.path.endswith("/1") else 404)
        host = "example.com" if self.path.startswith("/v2/elsewhere/") else self.headers["Host"]
        self.answer(401, {"WWW-Authenticate": f'Bearer realm="http://{host}/token",service="s"'})

    def do_GET(self):
        given = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if given not in (b"", b"me:right") or "service=s" not in self.path:
            return self.answer(401)
        self.answer(200, body=json.dumps({"token": "all" if given else "some"}).encode())

    def answer(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_a_registry_that_hands_out_tokens():
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenRegistry) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def ask(name, login=None):
            return look_up(Image.parse(f"127.0.0.1:{server.server_port}/{name}"), login)

        try:
            assert [ask("public:1"), ask("public:2")] == [Answer.FOUND, Answer.MISSING]
            assert ask("own:1") == ask("own:1", ("me", "wrong")) == Answer.DENIED
            assert ask("own:1", ("me", "right")) == Answer.FOUND
            with pytest.raises(RegistryError, match="429"):
                ask("busy:1")
            with pytest.raises(RegistryError, match="over plain HTTP"):
                ask("elsewhere:1", ("me", "right"))
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("image", "repository"),
    [
        ("us-east4-docker.pkg.dev/p/ml/a/b:1", "projects/p/locations/us-east4/repositories/ml"),
        (
            "us-docker.pkg.dev/example.com/p/ml/a",
            "projects/example.com:p/locations/us/repositories/ml",
        ),
        ("eu.gcr.io/p/a", "projects/p/locations/europe/repositories/eu.gcr.io"),
        ("us-docker.pkg.dev.example.com/p/ml/a", "None"),
    ],
)
def test_the_repository_of_an_image(image, repository):
    assert str(repository_of(Image.parse(image))) == repository

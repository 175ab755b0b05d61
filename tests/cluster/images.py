"""The images that the cluster holds, written as OCI archives since there is no registry.

They hold little but settings. The runtime mounts the host's /usr, Python, this environment and
TensorFlow into every container, read-only, which spares each boot a copy of gigabytes.
"""

import hashlib
import io
import json
import platform
import sys
import tarfile
from pathlib import Path

from ebbtide.infra.local import tools
from ebbtide.jobs.storage.access import RCLONE_VERSION
from ebbtide.tests.cluster.install import TENSORFLOW

PAUSE = "localhost/pause:1"
# The real image's name, so that one spec works here and on a cluster that can pull.
SERVING = f"docker.io/tensorflow/serving:{TENSORFLOW}"
PYTHON = "docker.io/library/python:3.12"
# The worker asks a registry for the image of a job on GKE. This one's is on loopback, and closed.
LOCAL_PYTHON = "localhost:1/python:3"
NO_PYTHON = "localhost/no-python:1"


def write(folder, busybox, tensorflow):
    """`tensorflow` is a Python that has it, or None for a cluster that cannot serve."""
    pause = {"Entrypoint": ["/busybox", "sleep", "2147483647"]}
    shells = {f"only/{name}": f"/usr/bin/{name}" for name in ("sh", "bash")}
    archives = [
        _image(PAUSE, {"busybox": busybox.read_bytes()}, pause),
        _image(NO_PYTHON, shells, {"Env": ["PATH=/only"]}),
        *map(python_image, (PYTHON, LOCAL_PYTHON)),
    ]
    shared = {"/usr", sys.base_prefix, sys.prefix, str(_rclone().parent.parent)}
    if tensorflow:
        archives.append(serving_image(SERVING, tensorflow))
        shared.add(str(tensorflow.parent.parent))
    for number, archive in enumerate(archives):
        (folder / f"image-{number}.tar").write_bytes(archive)
    mounts = [
        {"type": "bind", "source": path, "destination": path, "options": ["rbind", "ro"]}
        for path in sorted(shared)
    ]
    (folder / "mounts.json").write_text(json.dumps(mounts))


def serving_image(name, python, more=None):
    """The stand-in for TF-Serving, with `more` files by their paths."""
    source = Path(__file__).with_name("model_server")
    files = {f"model_server/{file.name}": file.read_bytes() for file in source.glob("*.py")}
    config = {
        "Entrypoint": [str(python), "/model_server", "--port=8500", "--rest_api_port=8501"],
        "Env": ["PATH=/usr/bin", "MODEL_BASE_PATH=/models", "MODEL_NAME=model"],
    }
    return _image(name, files | (more or {}), config)


def python_image(name):
    return _image(name, {}, {"Env": [f"PATH={sys.prefix}/bin:/usr/bin:{_rclone().parent}"]})


def _rclone():
    return tools.conda_program(f"rclone={RCLONE_VERSION}", "rclone")


def _image(name, files, config):
    blobs = {}

    def blob(kind, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        blobs[f"blobs/sha256/{digest}"] = data
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(data)}

    links = {folder: f"usr/{folder}" for folder in ("bin", "lib", "lib64")}
    layer = blob("layer.v1.tar", _tar({"tmp": None, "etc": None, **links, **files}))
    description = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    }
    manifest = blob(
        "manifest.v1+json",
        {"schemaVersion": 2, "config": blob("config.v1+json", description), "layers": [layer]},
    )
    manifest["annotations"] = {"io.containerd.image.name": name}
    index = json.dumps({"schemaVersion": 2, "manifests": [manifest]}).encode()
    return _tar({**blobs, "index.json": index, "oci-layout": b'{"imageLayoutVersion": "1.0.0"}'})


def _tar(entries):
    """Bytes make a file, text a link, and None a folder that anyone may write to."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in entries.items():
            entry = tarfile.TarInfo(name)
            entry.mode = 0o755
            if content is None:
                entry.type, entry.mode = tarfile.DIRTYPE, 0o1777
            elif isinstance(content, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, content
            else:
                entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content) if entry.size else None)
    return archive.getvalue()

"""Warns where a spec holds shell syntax, a pattern or a list, and ebbtide reads plain text."""

import os
import re
from collections.abc import Iterator
from typing import Any

from ..errors import Finding, KeyPath, shown
from .base import Model
from .job import is_url
from .serve import ServeSpec
from .train import TrainSpec

_EXPANSION = re.compile(
    r"\$\{\{?[^{}]{0,60}\}\}?|\$\([^()]{0,60}\)?|\$[A-Za-z_]\w{0,60}|`[^`]{1,60}`|\{\{[^{}]{1,60}\}\}"
)
# A shell, Spark or the cloud's query language reads these, and so may give $ a meaning.
_INTERPRETED = ("run", "setup", "startup_script", "query")
# NVIDIA's registry has one user name for everyone.
_MEANT_AS_TYPED = "$oauthtoken"
_LOCAL_PATHS = ("env_file", "workdir", "url", "storage", "path", "samples", "kubeconfig")
_ONE_NAME = ("compartment", "context", "event", "policy", "subnet", "vm_image")
_PATTERN = re.compile(r"[*?]|\[.+\]")
_WEIGHTS = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".pkl", ".h5", ".keras", ".npz")


def literal_findings(spec: TrainSpec | ServeSpec) -> Iterator[Finding]:
    for place, text in texts(spec):
        if message := _misread(place, text):
            yield Finding(place, message, warning=True)
    if isinstance(spec, TrainSpec):
        for place, path in workdir_paths(spec):
            if message := _misread_path(spec, place, path):
                yield Finding(place, message, warning=True)


def texts(value: Any, place: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    """Yields every text in a spec, with its place."""
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, Model | dict | list):
        for key, item in enumerate(value) if isinstance(value, list) else dict(value).items():
            yield from texts(item, (*place, key))


def workdir_paths(spec: TrainSpec) -> Iterator[tuple[KeyPath, str]]:
    """Yields the paths that a spec names inside the machine's workdir."""
    yield from ((("outputs", index), path) for index, path in enumerate(spec.outputs))
    yield from ((("inputs", path), path) for path in spec.inputs)
    for key, path in {"checkpoints": spec.checkpoints, "metrics": spec.metrics}.items():
        if path:
            yield (key,), path


def listed_events(triggers: list[str]) -> Iterator[Finding]:
    for index, event in enumerate(triggers):
        if re.search("[,;|]", event):
            message = f"this is read as the name of one event. For several, write {_as_list(event)}"
            yield Finding(("triggers", index), f"{message}.", warning=True)


def _misread(place: KeyPath, text: str) -> str | None:
    top, key, expansion = place[0], place[-1], _EXPANSION.search(text)
    if top == "envs":
        if found := expansion or re.search(r"(?:^|(?<=:))~(?=/)", text):
            return (
                f"{found[0]} is not expanded: the job gets this value exactly as typed. "
                f"To expand it, write export {key}=... at the top of run instead."
            )
        return None
    is_users_key = len(place) > 1 and place[-2] in ("labels", "parameters", "inputs")
    if (
        "spark_conf" in place
        or text == _MEANT_AS_TYPED
        or (key in _INTERPRETED and not is_users_key)
    ):
        return None
    is_path = top == "inputs" or (key in _LOCAL_PATHS and not is_users_key)
    if is_path and not is_url(text) and _exists_past(text, expansion):
        return None
    if expansion:
        name = ".".join(map(str, place))
        return f"{expansion[0]} is not expanded here. Write the value, or pass --set {name}=VALUE."
    if is_path and key != "url" and (pattern := _PATTERN.search(text)):
        if not is_url(text) and _exists_past(text, pattern):
            return None
        return f"{pattern[0]} is no pattern here. Name one file or folder."
    if is_path and re.search(r",\s*\w+://|\s\w+://", text):
        return "this is read as one location. Name one."
    if key in _ONE_NAME and not is_users_key and "," in text:
        return "this is read as one name, commas included. Name one."
    return None


def _exists_past(path: str, syntax: re.Match[str] | None) -> bool:
    """Whether `syntax` is only part of the name of a file or folder that exists."""
    end = path.find("/", syntax.end()) if syntax else -1
    return os.path.exists(path if end < 0 else path[:end])


def _misread_path(spec: TrainSpec, place: KeyPath, path: str) -> str | None:
    key = place[0]
    if re.match(r"[A-Za-z][A-Za-z0-9]*:/", path):
        fix = "Write it as PATH: SOURCE" if key == "inputs" else "A bucket goes in storage"
        return f"{shown(path)} is read as a path inside the workdir. {fix}."
    if found := _EXPANSION.search(path):
        # _misread has reported the others, which are values and not keys.
        return f"{found[0]} is not expanded here. Write the path." if key == "inputs" else None
    if found := re.search(r"^~|^!|\{[^{}]*(,|\.\.)[^{}]*\}", path):
        return f"{found[0]} is read as part of the name. Write out each path inside the workdir."
    if key == "outputs":
        # Among several entries, a space is more likely part of a name.
        if re.search(r"[,;\n]", path) or (len(spec.outputs) == 1 and " " in path):
            return f"this is read as one path. For several, write {_as_list(path)}."
        return None
    if found := _PATTERN.search(path):
        return f"{found[0]} is no pattern here: only outputs takes patterns. Name one path."
    if re.search(r"[,;\n]", path) or (key != "inputs" and " " in path):
        return f"{shown(path)} is read as one path. If you meant several, name just one."
    if key == "checkpoints" and path.endswith(_WEIGHTS):
        return f"a folder called {path} is made before the job starts. Name the file's folder."
    return None


def _as_list(text: str) -> str:
    parts = re.split(r"[,;|\n]" if re.search(r"[,;|\n]", text) else " ", text[:200])
    names = (part.strip().removeprefix("- ") for part in parts)
    return f"[{', '.join(name for name in names if name not in ('', '-'))}]"

"""What SkyPilot and dstack describe alike: variables, files, ports and scripts."""

import os
import posixpath
import re
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..loading.env_files import looks_secret
from ..models.compat import TOOLS, used_variables
from ..models.gcp import gcp_label_findings
from ..models.job import BUCKET_SCHEMES, is_url, name_fault
from ..models.mounts import MachinePath, is_in_workdir
from ..models.train import MOST_PORTS
from .draft import Draft
from .source import Section

_S3_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


def add_variable(draft: Draft, source: Section, key: str, name: str, value: str | None) -> None:
    """Adds a variable or a secret. A value of None is one that the tool takes from its caller."""
    if fault := name_fault(name):
        draft.note("envs", source, key, f"{name} is left out: {fault.partition('. ')[0]}.")
    elif looks_secret(name) and not re.fullmatch(r"[\d.]+|true|false", value or "", re.IGNORECASE):
        add_secret(draft, source, key, name, value)
    elif value is None:
        draft.fields.setdefault("required_envs", []).append(name)
    else:
        draft.add("envs", name, value)


def add_secret(draft: Draft, source: Section, key: str, name: str, value: str | None) -> None:
    draft.add("secrets", name, {"optional": True} if value == "" else {})
    if value:
        message = f"the value of {name} is left out, since a spec holds no secret. Export it."
        draft.note("secrets", source, key, message)


def local_path(path: str, file: str) -> str:
    """Returns a path relative to the file's folder, also if it was written for the current one."""
    folder = Path(file).parent
    if path.startswith(("/", "~")) or (folder / path).exists() or not os.path.exists(path):
        return path
    return os.path.relpath(path, folder)


def machine_path(draft: Draft, source: Section, key: str, path: str) -> str | None:
    """Returns the path as `mounts` and `links` take it, or notes why they cannot."""
    for folder in (*TOOLS["skypilot"].folders, *TOOLS["dstack"].container_folders):
        path = path.removeprefix(f"{folder}/")
    if "container" not in draft.fields and path.startswith("/root/"):
        path = f"~{path.removeprefix('/root')}"  # outside a container, the job's user is not root
    try:
        return TypeAdapter(MachinePath).validate_python(path)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        draft.note("mounts", source, key, f"{path} is left out: {reason}")
        return None


def in_workdir(draft: Draft, path: str) -> str:
    """Returns where in the workdir a path is kept. A path outside it gets a link to there."""
    if is_in_workdir(path):
        return path
    place = posixpath.join("linked", "home" * path.startswith("~"), path.lstrip("~/"))
    draft.add("links", path, place)
    return place


def add_copy(draft: Draft, source: Section, key: str, path: str, origin: str) -> None:
    if not is_url(origin):
        draft.add("inputs", in_workdir(draft, path), local_path(origin, source.file))
    elif is_reachable(draft, source, key, origin):
        draft.add("inputs", in_workdir(draft, path), origin)


def is_reachable(draft: Draft, source: Section, key: str, url: str) -> bool:
    """Whether ebbtide can use the bucket. It adds the secrets that this takes."""
    scheme, _, rest = url.partition("://")
    if scheme not in BUCKET_SCHEMES or (scheme == "oci" and "@" not in rest):
        message = (
            f"{url} is left out. ebbtide reaches gs://, oci://BUCKET@NAMESPACE and s3://, also on "
            "other servers through s3.endpoint. Fetch anything else in setup."
        )
        draft.note("mounts", source, key, message)
        return False
    for name in _S3_SECRETS if scheme == "s3" else ():
        draft.fields.setdefault("secrets", {}).setdefault(name, {"optional": True})
    return True


def add_ports(draft: Draft, source: Section, key: str, texts: list[str]) -> None:
    ports = draft.fields.setdefault("ports", [])
    for text in texts:
        found = re.fullmatch(r"(?:(?:\d+|\*):)?(\d{1,5})(?:-(\d{1,5}))?", text.strip())
        wanted = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not wanted or len(ports) + len(wanted) > MOST_PORTS:
            draft.drop("ports", source, key, text, f"ports takes {MOST_PORTS} numbers at most.")
        else:
            ports += [port for port in wanted if port not in ports]
    if ports:
        message = (
            "these are forwarded to the same ports on your computer, and are open to no one else."
        )
        draft.note("ports", source, key, message)


def add_labels(draft: Draft, labels: Section) -> None:
    for name in labels.names():
        value = labels.text(name) or ""
        if finding := next(gcp_label_findings({name: value}), None):
            draft.drop("labels", labels, name, value, finding.message)
        else:
            draft.add("labels", name, value)


def keep_machine(draft: Draft, source: Section, key: str | None) -> None:
    draft.fields |= {"teardown": "never", "keep_for": "2h"}
    message = (
        "with no command, this is a machine to work on. It bills until keep_for or `ebbtide down`."
    )
    draft.note("teardown", source, key, message)


def finish(draft: Draft, source: Section, run_key: str) -> None:
    """Adds what the scripts imply, and the notes that every import gets."""
    _inspect_scripts(draft, source, run_key)
    _note_defaults(draft, source)
    if (secrets := draft.fields.get("secrets")) and not any(secrets.values()):
        draft.fields["secrets"] = list(secrets)


def _inspect_scripts(draft: Draft, source: Section, run_key: str) -> None:
    fields = draft.fields
    scripts = f"{fields.get('setup') or ''}\n{fields.get('run') or ''}"
    if "container" not in fields and "python" not in fields and re.search(r"\buvx? ", scripts):
        fields["python"] = "3.12"  # which brings uv
    if "container" not in fields and re.search(r"\bconda\s", scripts):
        message = (
            "the default images have no conda. Use a container that has it, or python and pip."
        )
        draft.note("setup", source, run_key, message)
    has_peers = int(fields.get("num_nodes") or 1) > 1
    if has_peers and re.search(r"\bray start\b", scripts):
        fields["finish_when"] = "rank0"  # so that the other nodes' daemons live until it ends
    tool = TOOLS[fields["compat"]]
    for name in used_variables(scripts, fields["compat"]):
        if name not in tool.variables and name not in fields.get("envs", {}):
            draft.note("run", source, run_key, f"{name} has no equal, and will be empty.")
    if has_peers and re.search(r"\b(mpirun|pdsh)\b|--hostfile", scripts):
        message = "nodes have no SSH keys for each other, which MPI's launcher needs. Use torchrun."
        draft.note("run", source, run_key, message)


def _note_defaults(draft: Draft, source: Section) -> None:
    fields = draft.fields
    if "workdir" not in fields:
        message = (
            "The folder of this spec is uploaded as the workdir. `ebbtide plan` lists its files."
        )
        draft.note("workdir", source, None, message)
    if "teardown" not in fields and "outputs" not in fields:
        message = "The machine is deleted when the job ends. List in outputs what is to be fetched."
        draft.note("outputs", source, None, message)
    if "max_duration" not in fields:
        message = "A job is stopped after 24h, unless max_duration says more."
        draft.note("max_duration", source, None, message)

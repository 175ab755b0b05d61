"""Reads a SkyPilot task. The keys are those of its schema in version 0.14."""

import re
from typing import Any

from ..catalog.choices import MODELS
from ..loading.config import Config, Entry
from ..models.job import is_url
from . import job, machines
from .draft import Draft
from .source import Section

_DOCKER = "SKYPILOT_DOCKER_"
_STORES = {"gcs": "gs", "s3": "s3"}
_LENIENT = (
    "set +e +o pipefail  # SkyPilot goes on after a command fails. Remove this to stop there.\n"
)
_REASONS = {
    "service": "there are no replicas or load balancer. This runs one copy, as a job.",
    "pool": "there is no pool of workers. `ebbtide run --keep` and `exec` reuse a machine.",
    "volumes": "there are no named volumes. Use mounts for data, and checkpoints for progress.",
    "config": "set what applies in resources, or in ebbtide's config.yaml.",
    "event_callback": "a run emits Prefect events instead.",
    "autostop": "machines are deleted when the job ends. See keep_for and idle_timeout.",
    "job_recovery": "a preempted job goes on by itself, and one that fails is not run again.",
    "disk_tier": "the disk's type follows from the machine's.",
    "network_tier": "the network follows from the machine's type.",
    "max_hourly_cost": "there is no cap on the hourly price. max_cost limits the whole run.",
    "accelerator_args": "there are no TPUs.",
    "persistent": "ebbtide never deletes a bucket.",
}


def convert(task: Section, config: Config, default_name: str) -> Draft:
    draft = Draft({"compat": "skypilot"})
    draft.set_name(task.text("name") or default_name)
    docker = _variables(draft, task)
    if nodes := task.text("num_nodes"):
        draft.fields["num_nodes"] = machines.count_in(task, "num_nodes", nodes)
    _resources(draft, task.section("resources"), config)
    _login(draft, task, docker)
    _workdir(draft, task)
    files = task.section("file_mounts")
    for path in files.names():
        _file_mount(draft, files, path)
    for key in ("setup", "run"):
        if script := (task.text(key) or "").strip("\n"):
            is_plain = not re.search(r"[\n;|]", script.strip()) or re.match(r"\s*set -\w*e", script)
            draft.fields[key] = script if is_plain else _LENIENT + script
        if "sky_templates" in script:
            draft.note(
                key, task, key, "~/sky_templates is not there. Write out what its script does."
            )
    if "run" not in draft.fields:
        job.keep_machine(draft, task, "run")
    job.finish(draft, task, "run")
    draft.drop_unread(task, _REASONS)
    return draft


def _variables(draft: Draft, task: Section) -> dict[str, str | None]:
    """Adds `envs` and `secrets`, and returns those that hold the registry's login."""
    docker = {}
    if isinstance(task.peek("secrets"), list):
        names = [name.removeprefix("secrets:") for name in task.texts("secrets")]
        secrets = task.child(dict.fromkeys(names), "secrets")
    else:
        secrets = task.section("secrets")
    for section, add in ((task.section("envs"), job.add_variable), (secrets, job.add_secret)):
        for name in section.names():
            if name.startswith(_DOCKER):
                docker[name.removeprefix(_DOCKER)] = section.text(name)
            else:
                add(draft, section, name, name, section.text(name))
    return docker


def _login(draft: Draft, task: Section, docker: dict[str, str | None]) -> None:
    if not docker:
        return
    image, server = draft.fields.get("container"), docker.get("SERVER")
    if image and server and not image.startswith(f"{server}/"):
        image = draft.fields["container"] = f"{server}/{image}"
    if image and (user := docker.get("USERNAME")):
        login = {"username": user, "password": f"{_DOCKER}PASSWORD"}
        draft.fields["container"] = {"image": image, "login": login}
        message = f"the registry's password is read from {_DOCKER}PASSWORD. Export it."
    else:
        message = f"{_DOCKER}* are left out. A private image needs container.login."
    draft.note("container", task, "envs", message)


def _resources(draft: Draft, section: Section, config: Config) -> None:
    options = [each for key in ("ordered", "any_of") for each in section.items(key)]
    if any(isinstance(option, str) for option in options):
        raise section.refuse(None, "each entry of any_of and ordered is a mapping of resources.")
    has_set = isinstance(gpus := section.peek("accelerators"), dict) and len(gpus) > 1
    if has_set or any(isinstance(o, Section) and "any_of" in o.place for o in options):
        draft.fields["order"] = "cheapest"
    shared = _entry(draft, section, {})
    entries: list[Entry] = []
    for option in options or [section]:
        assert isinstance(option, Section)
        own = shared if option is section else _entry(draft, option, shared)
        if (entry := machines.fitted(own, config, draft, option, "accelerators")) not in entries:
            entries.append(entry)
    draft.fields["resources"] = entries[0] if len(entries) == 1 else entries


def _entry(draft: Draft, section: Section, shared: Entry) -> Entry:
    entry = dict(shared)
    _place(entry, draft, section)
    if gpus := _accelerators(section):
        entry["accelerators"] = gpus
    if cpus := section.text("cpus"):
        entry["cpus"] = machines.count_in(section, "cpus", cpus)
    if memory := section.text("memory"):
        factor = entry.get("cpus", 2) if memory.endswith("x") else 1
        entry["memory"] = (
            round(machines.gigabytes_in(section, "memory", memory.rstrip("x")) * factor) or 1
        )
    if section.peek("use_spot") is not None:
        entry["use_spot"] = section.flag("use_spot")
    machines.add_disk(entry, draft, section, "disk_size", section.text("disk_size"))
    if kind := section.text("instance_type"):
        if "cloud" in entry:
            entry["instance_type"] = kind.partition("$_")[0]
        else:
            draft.drop("resources", section, "instance_type", kind, "it needs gcp or oci as cloud.")
    _image(entry, draft, section)
    job.add_ports(draft, section, "ports", section.texts("ports"))
    job.add_labels(draft, section.section("labels"))
    return entry


def _place(entry: Entry, draft: Draft, section: Section) -> None:
    key = "infra" if section.peek("infra") else "cloud"
    parts = [*(section.text(key) or "").split("/"), "", ""]
    cloud, region, zone = (part.strip("*") for part in parts[:3])
    if cloud.lower() in MODELS:
        entry["cloud"] = cloud.lower()
    elif cloud:
        entry.pop("cloud", None)
        reason = "the job runs on GCP or OCI, whichever config.yaml lists."
        draft.drop("resources", section, key, "/".join(filter(None, parts)), reason)
        region = zone = ""
    for own, given, field in (("region", region, "regions"), ("zone", zone, "zones")):
        if name := section.text(own) or given:
            machines.add_places(entry, draft, section, key if given else own, [name], field)


def _accelerators(section: Section) -> list[str]:
    value: Any = section.take("accelerators")
    if isinstance(value, dict):
        value = [name if count is None else f"{name}:{count}" for name, count in value.items()]
    wishes = []
    for wish in value if isinstance(value, list) else [value] if value else []:
        parts = [part.strip() for part in str(wish).split(":") if part.strip().lower() != "nvidia"]
        count = machines.count_in(section, "accelerators", parts[-1]) if len(parts) > 1 else 1
        wishes += [f"{parts[0]}:{count}"] if parts and count else []
    return wishes


def _image(entry: Entry, draft: Draft, section: Section) -> None:
    image = section.take("image_id")
    if isinstance(image, str) and image.startswith("docker:"):
        name = image.removeprefix("docker:")
        if draft.fields.setdefault("container", name) != name:
            draft.drop("container", section, "image_id", image, "all entries share one image.")
    elif isinstance(image, str) and "cloud" in entry and image.startswith(("projects/", "ocid1.")):
        entry["vm_image"] = image
    elif image:
        draft.drop("resources", section, "image_id", image, "vm_image takes a GCP or OCI image.")


def _workdir(draft: Draft, task: Section) -> None:
    if isinstance(task.peek("workdir"), dict):
        git = task.section("workdir")
        given = {key: _expanded(draft, git.text(key)) for key in ("url", "ref")}
        draft.fields["workdir"] = {key: value for key, value in given.items() if value}
    elif folder := _expanded(draft, task.text("workdir")):
        draft.fields["workdir"] = job.local_path(folder, task.file)


def _file_mount(draft: Draft, files: Section, key: str) -> None:
    storage = files.section(key) if isinstance(files.peek(key), dict) else None
    origins = [
        _expanded(draft, each)
        for each in (storage.texts("source") if storage else files.texts(key))
    ]
    name = _expanded(draft, storage.text("name")) if storage else ""
    mode = (storage.text("mode") or "MOUNT").upper() if storage else "COPY"
    store = ((storage and storage.text("store")) or "gcs").lower()
    if not (path := job.machine_path(draft, files, key, _expanded(draft, key))):
        return
    url = origins[0] if origins else f"{_STORES.get(store, store)}://{name}"
    if "$" in url or not (origins or name):
        draft.fields.setdefault("outputs", []).append(job.in_workdir(draft, path))
        message = (
            f"{url.rpartition('://')[2] or 'the bucket'} has no value here, so this is a folder on "
            "the machine, fetched at the end. For a bucket, name it in mounts."
        )
        draft.note("links", files, key, message)
    elif len(origins) > 1:
        for origin in origins:
            folder = job.in_workdir(draft, path)
            job.add_copy(
                draft, files, key, f"{folder}/{origin.rstrip('/').rpartition('/')[2]}", origin
            )
    elif origins and (mode == "COPY" or not is_url(url)):
        job.add_copy(draft, files, key, path, url)
        if name and mode != "COPY":
            draft.note(
                "inputs", files, key, f"this is copied from your computer, and not kept in {name}."
            )
    elif storage and job.is_reachable(draft, files, key, url):
        draft.add("mounts", path, {"url": url, "writable": True} if _is_writable(storage) else url)
        if not origins:
            draft.note(
                "mounts", files, key, f"ebbtide makes no bucket. Create {url}, if SkyPilot has not."
            )


def _is_writable(storage: Section) -> bool:
    config = storage.section("config")
    read_only = [config.section(kind).flag("read_only") for kind in ("mount", "mount_cached")]
    return not ((storage.text("type") or "").upper().endswith("_RO") or any(read_only))


def _expanded(draft: Draft, text: str | None) -> str:
    """Fills in `$NAME` and `${NAME}` from `envs`, as SkyPilot does in paths."""
    envs = draft.fields.get("envs", {})
    return re.sub(r"\$\{?(\w+)\}?", lambda found: envs.get(found[1]) or found[0], text or "")

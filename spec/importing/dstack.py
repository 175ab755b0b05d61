"""Reads a dstack task, service or dev environment. The keys are those of its models in 2026."""

import re
import shlex
from typing import Any

from ..loading.config import Config
from ..models.mounts import is_in_workdir
from . import job, machines
from .draft import Draft
from .dstack_resources import add_resources
from .source import Section

_REFERENCE = r"\$\{\{\s*(\w+)\.(\w+)\s*\}\}"
_SERVICE = "there are no replicas or gateway. This runs one copy, as a job."
_REASONS = {
    **dict.fromkeys(
        ("replicas", "scaling", "gateway", "model", "auth", "https", "probes"), _SERVICE
    ),
    **dict.fromkeys(("fleets", "instances", "creation_policy"), "each run makes its own machines."),
    "idle_duration": "machines are deleted when the job ends. See keep_for and idle_timeout.",
    "max_price": "there is no cap on the hourly price. max_cost limits the whole run.",
    "privileged": "the container is not privileged. Without one, the job has sudo.",
    "docker": "without a container, setup can install Docker on the machine itself.",
    "user": "a job in a container runs as root.",
    "nvcc": "the default GPU images have CUDA's compiler.",
    "shell": "scripts run in bash, or in sh if the image has no bash.",
    "startup_order": "all nodes start together, once each has finished setup.",
    "ide": "`ebbtide ssh-config` lets an editor connect.",
    "groups": "all nodes are alike, and run one script. Branch on DSTACK_NODE_RANK.",
    "reservation": "name it under resources, with its cloud.",
}


def convert(task: Section, config: Config, default_name: str) -> Draft:
    kind = task.text("type")
    if kind not in ("task", "service", "dev-environment"):
        raise task.refuse(
            "type", f"a {kind} is no job. Import a task: each run makes its own machines."
        )
    draft = Draft({"compat": "dstack"})
    draft.set_name(task.text("name") or default_name)
    exports = _variables(draft, task)
    if nodes := task.text("nodes"):
        draft.fields["num_nodes"] = machines.count_in(task, "nodes", nodes)
    resources = task.section("resources")
    _container(draft, task, resources)
    add_resources(draft, task, resources, config)
    _scripts(draft, task, [*exports, *_files(draft, task)], kind)
    _volumes(draft, task)
    _limits(draft, task)
    for key in ("ports", "port"):
        ports = [
            p if isinstance(p, str) else p.text("container_port") or "" for p in task.items(key)
        ]
        if ports:
            job.add_ports(draft, task, key, ports)
    job.add_labels(draft, task.section("tags"))
    job.finish(draft, task, "commands")
    draft.drop_unread(task, _REASONS)
    return draft


def _variables(draft: Draft, task: Section) -> list[str]:
    """Adds `env`, and returns shell lines for the values that refer to other variables."""
    if isinstance(task.peek("env"), dict):
        section = task.section("env")
        given = {name: section.text(name) for name in section.names()}
    else:
        pairs = (text.partition("=") for text in task.texts("env"))
        given = {name.strip(): value if equals else None for name, equals, value in pairs}
    exports = []
    for name, value in given.items():
        reference = re.fullmatch(_REFERENCE, value or "")
        if reference and reference[1] == "secrets":
            draft.add("secrets", name, {} if reference[2] == name else {"env": reference[2]})
        elif value and "${" in value and re.fullmatch(r"\w+", name):
            for _, secret in (
                found for found in re.findall(_REFERENCE, value) if found[0] == "secrets"
            ):
                draft.add("secrets", secret, {})
            escaped = re.sub(
                r'["`\\]|\$(?!\{\w+\})', r"\\\g<0>", re.sub(_REFERENCE, r"${\2}", value)
            )
            exports.append(f'export {name}="{escaped}"')
        else:
            job.add_variable(draft, task, "env", name, value)
    return exports


def _container(draft: Draft, task: Section, resources: Section) -> None:
    shared_memory = resources.text("shm_size")
    if not (image := task.text("image")):
        draft.fields |= {"python": version} if (version := task.text("python")) else {}
        if shared_memory:
            reason = "without a container, the job has half of the machine's memory as that."
            draft.drop("resources", resources, "shm_size", shared_memory, reason)
        return
    container: dict[str, Any] = {"image": image}
    if shared_memory:
        container["shm_size"] = f"{machines.gigabytes_in(resources, 'shm_size', shared_memory):g}GB"
    if task.peek("registry_auth"):
        container |= _login(draft, task.section("registry_auth"))
    draft.fields["container"] = container if len(container) > 1 else image


def _login(draft: Draft, auth: Section) -> dict[str, Any]:
    user, password = auth.text("username") or "", auth.text("password") or ""
    if reference := re.fullmatch(_REFERENCE, user):
        user = draft.fields.get("envs", {}).get(reference[2]) or "USERNAME"
        if user == "USERNAME":
            draft.note(
                "container", auth, "username", f"write the value of {reference[2]} for USERNAME."
            )
    secret = found[2] if (found := re.fullmatch(_REFERENCE, password)) else "REGISTRY_PASSWORD"
    if not found:
        message = f"the value is left out, since a spec holds no secret. Export it as {secret}."
        draft.note("container", auth, "password", message)
    if secret in (required := draft.fields.get("required_envs", [])):
        required.remove(secret)
    if draft.fields.get("envs", {}).pop(secret, None) is not None:
        draft.note("container", auth, "password", f"the value of {secret} is left out. Export it.")
    if secret != secret.upper():
        draft.add("secrets", secret.upper(), {"env": secret})
    return {"login": {"username": user, "password": secret.upper()}}


def _files(draft: Draft, task: Section) -> list[str]:
    """Adds `repos`, `files` and `working_dir`, and returns the shell lines that go there."""
    start, repo_path = task.text("working_dir"), _first_repo(draft, task)
    lines = []
    if repo_path == "." or (repo_path is None and "container" not in draft.fields):
        repo_path = start or "."  # with no image of its own, the job starts in an empty folder
    if repo_path and not is_in_workdir(repo_path) and repo_path != "~":
        if path := job.machine_path(draft, task, "repos", repo_path):
            draft.add("links", path, ".")
    elif repo_path not in (None, ".", "~"):
        lines.append(f"[ -e {shlex.quote(repo_path)} ] || ln -s . {shlex.quote(repo_path)}")
    if start and (start == "~" or start != repo_path):
        folder = re.sub(r"^'~(/|(?='))", r"~/'", shlex.quote(start))
        lines.insert(0, f"mkdir -p {folder} && cd {folder}")
    elif "container" in draft.fields and repo_path is None:
        message = "the job starts in the uploaded workdir. For the image's own folder, cd to it."
        draft.note("container", task, "image", message)
    for item in task.items("files"):
        _copy(draft, task, item, start if start != repo_path else None)
    return lines


def _first_repo(draft: Draft, task: Section) -> str | None:
    """Makes it the workdir, and returns its path in the job."""
    repos = [_repo(each) for each in task.items("repos")]
    for origin, _, _ in repos[1:]:
        draft.drop("workdir", task, "repos", origin, "there is one workdir. Clone this in run.")
    if not repos:
        return None
    origin, path, ref = repos[0]
    git = {"url": origin} | ({"ref": ref} if ref else {})
    draft.fields["workdir"] = git if "://" in origin or "@" in origin else origin
    return path


def _copy(draft: Draft, task: Section, item: Section | str, start: str | None) -> None:
    """Adds an entry of `files`. `start` is the job's folder, unless that is the workdir."""
    if isinstance(item, str):
        origin, _, path = item.partition(":")
    else:
        origin, path = item.text("local_path") or "", item.text("path") or ""
    path = path or origin
    if start and is_in_workdir(path):
        path = f"{start}/{path}"
    if path.rstrip("/") == "." and "workdir" not in draft.fields:
        draft.fields["workdir"] = origin
    elif origin and (place := job.machine_path(draft, task, "files", path)):
        job.add_copy(draft, task, "files", place, origin)


def _repo(repo: Section | str) -> tuple[str, str, str | None]:
    """Returns a repository's folder or URL, its path in the job, and its branch or commit."""
    if isinstance(repo, Section):
        origin = repo.text("local_path") or repo.text("url") or "."
        branch, commit = repo.text("branch"), repo.text("hash")
        return origin, repo.text("path") or ".", commit or branch
    found = re.fullmatch(r"((?:\w+://[^/]*|[\w.-]+@[\w.-]+:)?[^:]*)(?::(.*))?", repo, re.DOTALL)
    assert found
    return found[1], found[2] or ".", None


def _scripts(draft: Draft, task: Section, prelude: list[str], kind: str) -> None:
    commands = [*task.texts("setup"), *task.texts("init"), *task.texts("commands")]
    if entrypoint := task.text("entrypoint"):
        commands = [" ".join([entrypoint, *map(shlex.quote, commands)])]
    script = "\n".join(command.rstrip("\n") for command in commands)
    for text, space, name in dict.fromkeys(re.findall(f"({_REFERENCE})", script)):
        stand_in = "RUN_ARGS" if (space, name) == ("run", "args") else name
        script = script.replace(text, f"${{{stand_in}-}}")
        draft.note("run", task, "commands", f"{text} becomes ${stand_in}. Set it with --env.")
    if script:
        draft.fields["setup" if kind == "dev-environment" else "run"] = "\n".join(
            [*prelude, script]
        )
    if kind == "dev-environment":
        job.keep_machine(draft, task, "type")
    elif not script:
        message = "the image's own command is not run. Write it out, as run."
        draft.note("run", task, "commands", message)
    if kind == "service":
        draft.note("run", task, "type", _SERVICE)
    if task.text("stop_criteria") == "master-done":
        draft.fields["finish_when"] = "rank0"


def _volumes(draft: Draft, task: Section) -> None:
    for volume in task.items("volumes"):
        if isinstance(volume, str):
            origin, _, path = volume.rpartition(":")
        else:
            origin = volume.text("instance_path") or ", ".join(volume.texts("name"))
            path, _ = volume.text("path") or "", volume.take("optional")
        if place := job.machine_path(draft, task, "volumes", path):
            folder = job.in_workdir(draft, place)
            message = (
                f"{path} is not the volume {origin}, but starts empty and goes with the machine. "
                f"To keep it, use mounts, or name {folder} in checkpoints or outputs."
            )
            draft.note("links", task, "volumes", message)


def _limits(draft: Draft, task: Section) -> None:
    for key, field in (
        ("max_duration", "max_duration"),
        ("stop_duration", "stop_timeout"),
        ("inactivity_duration", "idle_timeout"),
    ):
        if (duration := _duration(task.text(key))) and (duration != "forever" or key == field):
            draft.fields[field] = duration
        elif duration and key == "stop_duration":
            draft.drop(field, task, key, "off", "a job that is stopped gets 30s, or stop_timeout.")
    policy = task.section("utilization_policy")
    if window := _duration(policy.text("time_window")):
        draft.fields["idle_timeout"] = window
        policy.take("min_gpu_utilization")
        draft.note(
            "idle_timeout", policy, None, "a job counts as idle when all its GPUs are under 5%."
        )
    _retry(draft, task)
    crons = (
        [task.text("schedule")]
        if isinstance(task.peek("schedule"), str)
        else task.section("schedule").texts("cron")
    )
    if crons:
        draft.fields["schedule"] = crons[0]
        draft.note(
            "schedule", task, "schedule", "`ebbtide start` or `deploy` runs it at these times."
        )
    if crons[1:]:
        draft.drop("schedule", task, "schedule", crons[1:], "a spec has one schedule.")


def _retry(draft: Draft, task: Section) -> None:
    if isinstance(task.peek("retry"), dict):
        retry = task.section("retry")
        events, duration = retry.texts("on_events"), _duration(retry.text("duration"))
    elif task.flag("retry"):
        events, duration = [], None
    else:
        return
    if not events or "no-capacity" in events:
        draft.fields["wait_for_capacity"] = duration or "1h"
    if not events or "error" in events:
        message = "a preempted job goes on by itself, but one that fails is not run again."
        draft.note("wait_for_capacity", task, "retry", message)


def _duration(text: str | None) -> str | None:
    if text and text.lower() in ("off", "false"):
        return "forever"
    return f"{text}s" if text and text.isdecimal() else None if text == "true" else text

"""Reads a task file of either tool, and returns the text of a spec."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from ..errors import Fault, SpecError
from ..loading.config import read_config
from ..loading.foreign import foreign_format, is_spec
from ..loading.parse import parse
from ..models.compat import TOOLS
from ..text import read_text
from . import dstack, skypilot
from .draft import Draft, comment
from .source import Section

_TASK_KEYS = {"run", "setup", "resources", "workdir", "file_mounts", "envs", "service"}


@dataclass(frozen=True)
class Imported:
    tool: str
    text: str
    notes: list[Fault]
    """What was not carried over as it was. Each is also a comment in `text`."""


def import_file(path: Path) -> Imported:
    """Convert a file to a spec. Raises SpecError if it is no task of SkyPilot or dstack."""
    text, config = read_text(path, limit_mb=1), read_config()
    name = re.sub(r"(\.(dstack|sky))?\.ya?ml$", "", path.name) or path.resolve().parent.name
    documents = _documents(text, path)
    tool = _tool(documents[-1], path)
    tasks = [each for each in documents if tool == "dstack" or _TASK_KEYS & {*each.names()}]
    convert = dstack.convert if tool == "dstack" else skypilot.convert
    several = len(tasks) > 1
    drafts = [
        convert(task, config, f"{name}-{n}" if several else name) for n, task in enumerate(tasks, 1)
    ]
    whole = Draft()
    for header in (each for each in documents if each not in tasks):
        name = header.text("name") or name
        whole.drop_unread(header, {"execution": "the steps run one after another."})
    if not config.machine_clouds:
        message = (
            f"To run this, name your project in {config.path}: clouds: {{gcp: {{project: ID}}}}"
        )
        drafts[0].note("resources", tasks[0], None, message)
    body = drafts[0].render()
    if several:
        whole.set_name(name)
        steps = "".join(
            f"  - spec:\n{textwrap.indent(draft.render(), ' ' * 6)}" for draft in drafts
        )
        body = f"kind: pipeline\nsteps:\n{steps}"
    title = "\n".join(comment(f"Imported from the {TOOLS[tool].title} file {path.name}."))
    notes = [note for draft in (whole, *drafts) for _, note in draft.notes]
    return Imported(tool, f"{title}\n{whole.render()}{body}", notes)


def _documents(text: str, path: Path) -> list[Section]:
    """Parse each YAML document of the file. SkyPilot writes a pipeline as several."""
    found, line = [], 0
    for part in re.split(r"(?m)^---(?=\s|$)", text):
        parsed = parse("\n" * line + part, str(path), is_spec=False)
        line += part.count("\n")
        if parsed.faults:
            raise SpecError(parsed.faults)
        if parsed.data is not None:
            found.append(Section(parsed.data, str(path), parsed.lines))
    if not found:
        raise SpecError(Fault("this file is empty. Name a SkyPilot or dstack task.", str(path)))
    return found


def _tool(task: Section, path: Path) -> str:
    data = {key: task.peek(key) for key in task.names()}
    if foreign_format(data) == "dstack":
        return "dstack"
    if data.keys() & _TASK_KEYS and not is_spec(data) and "apiVersion" not in data:
        return "skypilot"
    what = "an ebbtide spec already" if is_spec(data) else "no task of SkyPilot or dstack"
    raise SpecError(Fault(f"this is {what}.", str(path)))

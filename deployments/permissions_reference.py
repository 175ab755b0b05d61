"""Writes the docs' lists of roles and policies from the tables that `doctor` uses.

After a change to those, run `python -m ebbtide.deployments.permissions_reference docs`.
"""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from ..infra.gcp import roles
from ..infra.kubernetes import roles as kubernetes
from ..infra.oci import policies

_BLOCK = re.compile(r"(<!-- permissions: ([\w-]+) -->\n)(?:.+\n)*")


def render(docs: Path) -> dict[Path, str]:
    """Return the content that each page with such a list should have."""
    blocks = {
        "gcp": _table(roles.FOR_MACHINES),
        "gke": _table(roles.FOR_CLUSTERS),
        "kubernetes": _role([*kubernetes.FOR_JOBS, kubernetes.FOR_LOGIN]),
        "oci": _statements([*policies.FOR_WORKER, policies.POOL_TAGS, *policies.FOR_DOCTOR]),
        "oci-deadline": _statements(policies.FOR_DEADLINE),
    }
    pages = {page: page.read_text("utf-8") for page in docs.rglob("*.md")}
    return {
        page: _BLOCK.sub(lambda marker: marker[1] + blocks[marker[2]], text)
        for page, text in pages.items()
        if _BLOCK.search(text)
    }


def _table(needed: Sequence[roles.Role]) -> str:
    rows = "".join(f"| `{role.name}` | {role.purpose} |\n" for role in needed)
    return f"| Role | Needed for |\n|---|---|\n{rows}"


def _role(rules: Sequence[kubernetes.Rule]) -> str:
    head = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: ebbtide}\nrules:"
    lines = "".join(
        f'  - {{apiGroups: ["{group}"], resources: [{resource}], verbs: [{", ".join(verbs)}]}}\n'
        for group, resource, verbs in rules
    )
    return f"```yaml\n{head}\n{lines}```\n"


def _statements(needed: Sequence[str]) -> str:
    lines = "".join(f"{each.format(group='ebbtide', compartment='ml')}\n" for each in needed)
    return f"```text\n{lines}```\n"


if __name__ == "__main__":
    for path, content in render(Path(sys.argv[1])).items():
        path.write_text(content, "utf-8")

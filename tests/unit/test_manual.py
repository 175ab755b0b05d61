"""The manual's links lead somewhere, and its commands and Python are today's."""

import ast
import re
import shlex

import pytest
import typer

from ebbtide import flows, spec, tasks
from ebbtide.cli.main import app
from ebbtide.tests.support.lab import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def commands(page):
    """The words after each `ebbtide` that begins a line of code, or a span of it."""
    text = page.read_text("utf-8")
    code = "\n".join(
        [
            *re.findall(r"(?ms)^```(?:sh|console)\n(.*?)^```", text),
            *re.findall(r"(?m)^    (.*)", prose(page)),
        ]
    )
    lines = [
        *re.findall(r"(?m)^(?:\$ )?ebbtide (.*)", code),
        *re.findall(r"`ebbtide ([^`]*)`", text),
    ]
    return [shlex.split(line.partition(" -- ")[0], comments=True) for line in lines]


@every_page
def test_links_lead_to_a_file_and_a_heading(page):
    broken = [
        (path, anchor)
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_index_names_every_page():
    index = ROOT / "docs/README.md"
    assert set(PAGES) - {path for path, _ in links(index)} == {index, ROOT / "README.md"}


def test_commands_and_their_options_exist():
    root, found = typer.main.get_command(app), [each for page in PAGES for each in commands(page)]
    assert len(found) > 100
    for words in found:
        command = root
        for word in words:
            if word.startswith("-"):
                known = {"--help", *(name for each in command.params for name in each.opts)}
                assert word in known, words
            elif hasattr(command, "commands"):
                assert word in command.commands, words
                command = command.commands[word]


def test_python_parses_and_names_only_tasks_that_exist():
    texts = (page.read_text("utf-8") for page in PAGES)
    blocks = [block for text in texts for block in re.findall(r"(?ms)^```python\n(.*?)^```", text)]
    nodes = [node for block in blocks for node in ast.walk(ast.parse(block))]
    named = [
        (node.value.id, node.attr)
        for node in nodes
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in tasks.__all__
    ]
    assert named
    assert [each for each in named if not hasattr(getattr(tasks, each[0]), each[1])] == []


def test_the_reference_has_every_public_name_and_example():
    python = (ROOT / "docs/reference/python.md").read_text("utf-8")
    public = [name for module in (spec, flows, tasks) for name in module.__all__]
    assert [name for name in public if not re.search(rf"`{name}[`(]", python)] == []
    listed = re.findall(r"(?m)^\| `([\w-]+)`", (ROOT / "docs/reference/examples.md").read_text())
    assert set(listed) == {path.parent.name for path in ROOT.glob("examples/*/*.yaml")}

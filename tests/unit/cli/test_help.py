"""Every command's help, and what a shell's completion gets."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from ebbtide.cli.main import app
from ebbtide.spec.errors import SpecError

ROOT = typer.main.get_command(app)


def commands(path=(), command=ROOT):
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        if not child.hidden:
            yield from commands((*path, name), child)


COMMANDS = dict(commands())


def help_of(path):
    result = CliRunner().invoke(app, [*path, "--help"], terminal_width=80)
    assert result.exit_code == 0
    return result.stdout


def packed(text):
    return "".join(text.split())


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_a_command_has_examples_that_parse_and_a_summary_that_is_listed_whole(path):
    examples = help_of(path).partition("Examples:")[2].strip().splitlines()
    assert examples, "end its docstring with a line that starts with `Example: `"
    for example in examples:
        program, *words = shlex.split(example.partition(" >")[0], comments=True)
        assert (program, *words[: len(path)]) == ("ebbtide", *path)
        command = ROOT
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        if "--help" not in words:
            assert not command.make_context("ebbtide", words).args
    if path:
        summary = COMMANDS[path].help.partition("\n\n")[0]
        assert packed(path[-1] + summary) in packed(help_of(path[:-1]))


def test_every_command_is_under_a_heading():
    text = help_of([])
    assert "\nCommands:" not in text
    assert text.index("\nEnd and clean up:") < text.index("\n  cancel ")


def test_stop_with_a_run_names_the_commands_that_were_meant(tmp_path, monkeypatch):
    monkeypatch.setenv("EBBTIDE_HOME", str(tmp_path))
    with pytest.raises(SpecError, match=r"(?s)Nothing was stopped.*cancel dev\n.*down dev$"):
        CliRunner().invoke(app, ["stop", "dev"], catch_exceptions=False)


def test_bash_completes_commands_and_options(tmp_path):
    script = """
        eval "$(_EBBTIDE_COMPLETE=source_bash ebbtide)"
        offer() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _ebbtide_completion ebbtide; }
        offer ebbtide canc; echo "${COMPREPLY[@]}"
        offer ebbtide logs --ta; echo "${COMPREPLY[@]}"
    """
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "EBBTIDE_HOME": str(tmp_path)}
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["cancel", "--tail"], done.stderr


def test_help_loads_no_slow_library():
    slow = ("rich", "pydantic", "sqlalchemy", "prefect", "dotenv")
    source = (
        "import sys; from ebbtide.cli.main import app; app(['--help'], standalone_mode=False); "
        f"assert not set({slow}) & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", source], check=True, capture_output=True)


def test_status_loads_no_pydantic(tmp_path):
    source = (
        "import sys; from ebbtide.cli.main import app; "
        "app(['status', '--simulate', '--json'], standalone_mode=False); "
        "assert 'pydantic' not in sys.modules"
    )
    env = os.environ | {"EBBTIDE_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", source], env=env, check=True, capture_output=True)

"""Types the tutorial's commands, and looks for the output that it shows."""

import re
import shlex

from ebbtide.tests.support.lab import ROOT, until

TUTORIAL = (ROOT / "docs/tutorial.md").read_text("utf-8")


def pattern(line):
    """Ids, figures and the width of columns differ from run to run."""
    ids = r"(?<=digits-)\w{6}|(?<=count-)\w{6}"
    free = rf"(?P<any>…)|(?P<id>{ids})|(?P<figure>\d+)|(?P<gap> +)|(?P<other>.)"
    meaning = {"any": ".*", "id": r"\w{6}", "figure": r"\d+", "gap": " +"}
    return "".join(meaning.get(m.lastgroup) or re.escape(m[0]) for m in re.finditer(free, line))


def lacking(lab, command, shown):
    text = lab.ebbtide(*shlex.split(command)).text
    return [line for line in shown.splitlines() if not re.search(pattern(line), text)]


def test_the_tutorial_shows_what_happens(lab):
    lab.write("count.yaml", re.search(r"(?ms)^```yaml\n(.*?)^```", TUTORIAL)[1])
    typed = "".join(re.findall(r"(?ms)^```console\n(.*?)^```", TUTORIAL))
    steps = re.findall(r"(?m)^\$ ebbtide (.*)\n((?:(?!\$ ).*\n)*)", typed)
    assert len(steps) == typed.count("$ ebbtide") > 9
    for command, shown in steps:
        if command.startswith("checkpoints"):
            until(lambda: lab.ebbtide("checkpoints", "count", "--json").json, every=3)
        assert lacking(lab, command, shown) == [], command
    assert "starting from step 0" not in lab.ebbtide("logs", "count", "--tail", "2").stdout

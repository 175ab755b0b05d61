"""A sweep whose trials note their starts, and wait to be let through."""

import json

from ebbtide.tests.support.lab import GCP

_TRIAL = """\
test -e tool && test -z "$(find . -name 'of-*')" || exit 9
mkdir -p results ckpt; touch results/of-$N ckpt/state of-$N
echo $N >> {folder}/trials; echo "trial $N"
until test -e {folder}/trials-gate; do sleep 0.2; done; sleep {seconds}
test $N != {fails} && echo "{{\\"loss\\": $(( (N - 8) * (N - 8) ))}}" > metrics.json
"""


class GatedSweep:
    def __init__(self, lab, count, *, fails=0, seconds=0, trial=None, **fields):
        """A trial exits 9 if it finds another's files, or not those of `setup`. The 8th is best."""
        self._folder = lab.folder
        own = {
            "name": "trial",
            "setup": f"touch tool; echo ran >> {lab.folder}/setups",
            "run": _TRIAL.format(folder=lab.folder, fails=fails, seconds=seconds),
            "outputs": ["results"],
            "metrics": "metrics.json",
            "checkpoints": "ckpt",
        }
        lines = {k: json.dumps(v) for k, v in own.items()} | {"resources": GCP} | (trial or {})
        lab.write("trial.yaml", "".join(f"{key}: {value}\n" for key, value in lines.items()))
        sweep = {"name": "search", "kind": "sweep", "spec": "trial.yaml"}
        sweep |= {"matrix": {"envs.N": list(range(1, count + 1))}}
        sweep |= {"best": {"metric": "loss", "goal": "min"}, **fields}
        self.spec = lab.spec(json.dumps(sweep), "search.yaml")

    def open(self):
        (self._folder / "trials-gate").touch()

    @property
    def starts(self):
        return sorted(map(int, self._lines("trials")))

    @property
    def setups(self):
        return len(self._lines("setups"))

    def _lines(self, name):
        return (self._folder / name).read_text().split() if (self._folder / name).exists() else []

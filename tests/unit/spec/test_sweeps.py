"""Sweep specs, and a pipeline's `needs` and `when`."""

import json

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from ebbtide.jobs.local_checks import inspect_local
from ebbtide.runs.lifecycle.secrets import require_variables
from ebbtide.spec import from_dict, inspect, load
from ebbtide.spec.loading.trials import trials
from ebbtide.spec.models.conditions import Metric, parse_condition

MEASURED = "metrics: m.json\noutputs: [export]\n"


@pytest.fixture
def sweep(write, job):
    def sweep(matrix, extra="", trial=MEASURED):
        job(trial, name="code/train.yaml")
        return write(f"name: search\nkind: sweep\nspec: code/train.yaml\nmatrix: {matrix}\n{extra}")

    return sweep


@pytest.fixture
def pipeline(write, job):
    def pipeline(*steps):
        job(MEASURED, name="job.yaml")
        lines = (
            f"  - {{{'' if 'spec:' in step else 'spec: job.yaml, '}{step}}}\n" for step in steps
        )
        return write(f"name: all\nkind: pipeline\nsteps:\n{''.join(lines)}", "pipeline.yaml")

    return pipeline


def test_values_stay_as_typed_and_survive_the_ledger(sweep):
    spec = load(sweep("{envs.LR: [1e-5, 0.10], envs.X: [007, no, null, 'a=b, $(c)']}"))
    found = trials(from_dict(json.loads(spec.model_dump_json())))
    assert [tuple(trial.envs.values()) for _, trial in found] == [
        (rate, other) for rate in ("1e-5", "0.10") for other in ("007", "no", "null", "a=b, $(c)")
    ]
    assert found[-1][0] == {"envs.LR": "0.10", "envs.X": "a=b, $(c)"}


@pytest.mark.parametrize(
    "matrix", ["{envs: {A: [1, 2], B: x}}", "\n  envs.A:\n  - 1\n  - 2\n  envs.B: x"]
)
def test_a_matrix_as_people_type_it(sweep, matrix):
    assert load(sweep(matrix)).matrix == {"envs.A": ["1", "2"], "envs.B": ["x"]}


def test_any_key_of_set_can_vary_and_paths_start_at_the_trials_spec(sweep, write, tmp_path):
    for name in "ab":
        write("", f"code/{name}.csv")
    matrix = "{resources.accelerators: ['L4:1', 'T4:2'], inputs.data: [a.csv, b.csv]}"
    found = [trial for _, trial in trials(load(sweep(matrix)))]
    assert [(str(t.resources[0].accelerators), t.inputs["data"]) for t in found] == [
        (gpus, str(tmp_path / f"code/{name}.csv")) for gpus in ("L4:1", "T4:2") for name in "ab"
    ]


def test_set_reaches_the_matrix_and_the_trials_spec(sweep):
    spec = load(sweep("{envs.A: [1]}"), ["matrix.envs.A=[1e-3, 2]", "spec.envs.B=3"])
    assert [trial.envs for _, trial in trials(spec)] == [
        {"B": "3", "A": "1e-3"},
        {"B": "3", "A": "2"},
    ]


def test_the_matrix_supplies_a_required_variable(sweep):
    path = sweep("{envs.SWEPT: [1, 2]}", trial="required_envs: [SWEPT]")
    assert (inspect(path).warnings, inspect_local(load(path))) == ([], ([], []))
    require_variables(load(path))


@pytest.mark.parametrize(
    ("matrix", "extra", "trial", "said"),
    [
        ("{env.A: [1]}", "", "", "matrix.env.A: a training spec has no key env. Did you mean envs"),
        ("{LR: [1]}", "", "", "no key LR. For a variable, write envs.LR."),
        ("{envs.1A: [1]}", "", "", "spec.yaml:4  matrix.envs.1A: with 1: '1A' is not a variable"),
        ("{num_nodes: [1, many]}", "", "", "spec.yaml:4  matrix.num_nodes: with many:"),
        ("{resources.accelerators: ['L4:1', 'L4:3']}", "", "", "with L4:3:"),
        ("{inputs.d: [., gone]}", "", "", "matrix.inputs.d: with gone: "),
        ("{envs.A: []}", "", "", "matrix.envs.A: this has no values"),
        ("{teardown: [never]}", "", "", "trials cannot differ in this"),
        ("{envs.A: [1]}", "best: {metric: x, goal: min}", "", "spec.yaml:5  best: job reports no"),
        ("{envs.A: [1]}", "best: {metric: x}", MEASURED, "best.goal: this is missing"),
        ("{envs.A: [1]}", "", "teardown: never\nkeep_for: 1h", "train.yaml:4  teardown: a sweep"),
        ("{envs.A: [1]}", "", "output: [x]", "code/train.yaml:4  output: unknown key"),
        ("{envs.A: [1]}", "", "inputs: {d: gone}", "code/train.yaml:4  inputs.d: "),
    ],
)
def test_a_fault_is_reported_once_where_it_was_written(sweep, faults, matrix, extra, trial, said):
    (fault,) = faults(sweep(matrix, extra, trial))
    assert said in fault


def test_a_thousand_trials_are_the_limit(sweep, faults):
    def matrix(*sizes):
        return json.dumps({f"envs.V{n}": list(range(size)) for n, size in enumerate(sizes)})

    assert len(trials(load(sweep(matrix(10, 10, 10))))) == 1000
    assert "1,001 trials, and the limit is 1,000" in faults(sweep(matrix(7, 11, 13)))[0]
    assert "over a billion" in faults(sweep(matrix(*[10] * 40)))[0]


def test_a_step_waits_for_what_it_names_or_else_for_the_one_before(pipeline, sweep):
    sweep("{envs.A: [1]}", "best: {metric: loss, goal: min}")
    spec = load(
        pipeline(
            "name: search, spec: spec.yaml",
            "name: baseline, needs: []",
            "name: evaluate, needs: [baseline], inputs: {model: search/export}",
            "name: report, needs: last",
            "name: last, needs: [], when: evaluate.val.acc >= search.val.acc",
            "name: after",
        )
    )
    assert spec.graph() == {
        "search": [],
        "baseline": [],
        "evaluate": ["search", "baseline"],
        "report": ["last"],
        "last": ["search", "evaluate"],
        "after": ["last"],
    }
    assert list(spec.widths().values()) == [2, 2, 1, 2, 1, 2]


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        (["name: a, needs: [b]", "name: b"], "a waits for b waits for a. A step with no needs"),
        (["name: a, needs: [a]"], "a waits for a"),
        (["name: a, when: b.x > 1", "name: b, needs: [a]"], "a waits for b waits for a"),
        (["name: train", "name: b, needs: [trian]"], "no step is called trian. Did you mean train"),
        (["name: train", "name: b, when: trian.x > 1"], "Did you mean train"),
        (["name: a", "name: b, when: a.x = 1"], "'=' compares nothing"),
        (["name: a", "name: b, when: a.x > 1 and a.y > 2"], "is not one comparison"),
        (["name: a", "name: b, when: a.x > 90%"], "neither a number nor STEP.METRIC"),
        (["name: a", "name: b, when: '__import__(0) > 1'"], "neither a number nor STEP.METRIC"),
        (["name: a, spec: spec.yaml", "name: b, inputs: {m: a/export}"], "Set best in it"),
        (["name: a, spec: spec.yaml", "name: b, when: a.x > 1"], "Set best in it"),
    ],
)
def test_check_finds_cycles_unknown_names_and_bad_conditions(pipeline, sweep, faults, steps, said):
    sweep("{envs.A: [1]}")
    (fault,) = faults(pipeline(*steps))
    assert fault.startswith("pipeline.yaml:") and said in fault


@seed(17)
@given(st.text("ab.<>=! 01e-n()", max_size=16), st.floats(-2, 2))
def test_a_condition_is_refused_or_is_one_comparison(text, value):
    try:
        condition = parse_condition(text, ["a", "a.b"])
    except ValueError:
        return
    assert condition.metrics and condition.holds(lambda _: value) in (True, False)
    assert parse_condition(" ".join(map(str, condition)), ["a", "a.b"]) == condition


def test_the_longest_step_name_wins_and_a_number_may_come_first():
    condition = parse_condition("-1e-3<v1.2.eval.loss", ["v1", "v1.2"])
    assert condition == (-0.001, "<", Metric("v1.2", "eval.loss"))
    assert [condition.holds(lambda _, x=x: x) for x in (-0.001, 0)] == [False, True]

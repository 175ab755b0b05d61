"""Optuna chooses the trials, and a group runs them under one budget. It needs `optuna`.

Rehearse it with `python flow.py --simulate`.
"""

import sys
from pathlib import Path

import optuna
from prefect import flow
from prefect.futures import as_completed

from ebbtide.spec import load
from ebbtide.tasks import NotStartedError, RunFailedError, group

SPEC = load(Path(__file__).with_name("train.yaml"))
SPACE = {
    "C": optuna.distributions.FloatDistribution(0.1, 100, log=True),
    "GAMMA": optuna.distributions.FloatDistribution(1e-5, 1e-2, log=True),
}


@flow(log_prints=True)
def search(simulate: bool = False, trials: int = 6, at_once: int = 2) -> dict[str, float]:
    sampler = optuna.samplers.TPESampler(n_startup_trials=at_once + 1, constant_liar=True)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    with group("svm-search", max_cost=2, max_parallel=at_once, simulate=simulate) as runs:
        asked = {}
        while trials or asked:
            # One more than can run, so that a finished trial has someone to hand its machine to.
            while trials and len(asked) <= at_once:
                trial, trials = study.ask(SPACE), trials - 1
                overrides = [f"envs.{name}={value:.3g}" for name, value in trial.params.items()]
                asked[runs.submit(SPEC, overrides)] = trial
            future = next(as_completed(list(asked)))
            trial = asked.pop(future)
            try:
                study.tell(trial, future.result()["metrics"]["accuracy"])
            except RunFailedError as error:
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
                trials = 0 if isinstance(error, NotStartedError) else trials  # the budget is spent
    cost = runs.result()["cost_usd"]
    print(
        f"The best accuracy is {study.best_value:.4f}, with {study.best_params}, for ${cost:.2f}."
    )
    return study.best_params


if __name__ == "__main__":
    search(simulate="--simulate" in sys.argv)

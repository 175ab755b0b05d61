"""Gathers the evidence on running pods: their status, their answers and their error metrics."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence

from ...infra.errors import CloudError
from ...infra.kubernetes.api import POD
from ...infra.kubernetes.revision import Revision
from ...infra.kubernetes.steps import TRAFFIC_LABEL
from ...infra.step import Pause
from ...spec.loading.samples import Sample
from ...spec.models.serve import Canary
from .analysis import Answer, CanaryFailedError, Counts, judge_answers, judge_errors
from .pods import Pods
from .tfserving_client import TfServingClient

_REPLAY_GAP = 0.2
_CHECK_EVERY = 2
# So many failures end a bake early. Fewer are judged at its end, with all its data.
_CLEAR_FAILURES = 10


class CanaryProbe:
    """Tests a revision's pods. Raises `CanaryFailedError` if they must not serve."""

    def __init__(
        self,
        pods: Pods,
        samples: Sequence[Sample],
        rules: Canary,
        pause: Pause,
        note: Callable[[str], None],
    ) -> None:
        self._pods = pods
        self._samples = samples
        self._rules = rules
        self._pause = pause
        self._note = note

    def examine(self, names: list[str], revision: Revision) -> None:
        """Checks that each pod reports this version available, and that they answer the samples."""
        if not names:
            raise CanaryFailedError("none of its pods is ready.")
        with self._servers(names, revision) as servers:
            for server in servers:
                server.require_available()
                if self._samples:
                    server.predict(self._samples[0])  # a model's first call also builds its graph
            answers: list[Answer] = []
            for server, sample in zip(itertools.cycle(servers), self._samples):
                answers.append(server.predict(sample))
                self._pause(0)
        if answers:
            self._note(judge_answers(answers, self._rules))

    def bake(self, names: list[str], revision: Revision, old: Revision) -> None:
        """Lets these canary pods into the Service, and judges their error rate and answers."""
        with (
            self._servers(names, revision) as canaries,
            self._servers(self._pods.ready("stable"), old) as stable,
        ):
            for server in canaries:
                server.require_available()
            canary_use, stable_use = _Meter(canaries), _Meter(stable, lenient=True)
            answers: list[Answer] = []

            def judge(counts: Counts) -> str:
                failed = sum(answer.error is not None for answer in answers)
                replayed = Counts(len(answers) - failed, failed)
                return judge_errors(counts, replayed, stable_use.read(), self._rules)

            for name in names:
                self._pods.api.label(POD, name, {TRAFFIC_LABEL: "on"})
            share = len(canaries) / (len(canaries) + len(stable))
            self._note(f"The canary takes {share:.0%} of new connections for {self._rules.bake}.")
            requests = zip(itertools.cycle(canaries), itertools.cycle(self._samples))
            end = time.monotonic() + self._rules.bake.seconds
            while True:
                answers += self._replay(requests, min(end, time.monotonic() + _CHECK_EVERY))
                self._pods.require_healthy(names)
                counts = canary_use.read()
                if time.monotonic() >= end:
                    break
                if counts.failed >= _CLEAR_FAILURES:
                    judge(counts)
            self._note(judge(counts))
        # Whole rounds only, or a sample that may be wrong would count more than its share.
        if answers := answers[: len(answers) - len(answers) % max(len(self._samples), 1)]:
            judge_answers(answers, self._rules)

    def _replay(
        self, requests: Iterator[tuple[TfServingClient, Sample]], until: float
    ) -> Iterator[Answer]:
        """Sends samples, at least one, so that even a quiet service and a short bake have data."""
        while True:
            if request := next(requests, None):
                server, sample = request
                yield server.predict(sample)
            self._pause(_REPLAY_GAP)
            if time.monotonic() >= until:
                return

    @contextlib.contextmanager
    def _servers(self, names: list[str], revision: Revision) -> Iterator[list[TfServingClient]]:
        servers = [TfServingClient(self._pods.api, name, revision) for name in names]
        try:
            yield servers
        finally:
            for server in servers:
                server.close()


class _Meter:
    """Counts requests from now on. A `lenient` one leaves out pods that the HPA takes away."""

    def __init__(self, servers: list[TfServingClient], lenient: bool = False) -> None:
        self._lenient = lenient
        self._start = dict(self._counts(servers))

    def read(self) -> Counts:
        now = self._counts(list(self._start))
        return sum((counts - self._start[server] for server, counts in now), Counts())

    def _counts(self, servers: list[TfServingClient]) -> Iterator[tuple[TfServingClient, Counts]]:
        for server in servers:
            with contextlib.suppress(*([CloudError] if self._lenient else [])):
                yield server, server.counts()

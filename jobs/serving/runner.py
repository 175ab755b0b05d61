"""A rollout: try the new version as a canary, then promote it or put the last good one back."""

import math
import time
from functools import cached_property
from typing import Any

from ...infra.errors import TransientError
from ...infra.kubernetes.revision import Batching, Model, Revision
from ...infra.kubernetes.stages import serve_spec
from ...spec.loading.samples import read_samples
from ...spec.models.serve import ServeSpec
from ..runner import AttemptResult, JobError, Runner, RunnerContext
from .analysis import CanaryFailedError, canary_size
from .history import History
from .models import Models
from .probes import CanaryProbe
from .service import Service


class _LimitError(JobError):
    pass


class Rollout(Runner):
    def __init__(self, context: RunnerContext) -> None:
        super().__init__(context)
        self._spec = serve_spec(context.request)
        self._rules = self._spec.canary
        self._is_rollback = bool(context.options.get("rollback"))
        self._undoing = False

    def connect(self) -> None:
        self._service.pods.of("stable")  # fails here if the cluster does not answer
        history = self._history
        if not self._begun and history.phase not in ("done", "undone"):
            self.context.note(f"Undoing the rollout that {history.run_id} left unfinished.")
            self._service.restore_pods(history.good, history.node_selector)
            self._update_history(phase="undone")

    def upload(self) -> None:
        if self._begun:
            return
        if not self._is_rollback:
            candidate = revision_of(self._spec, self._models.deliver())
        elif not (candidate := next(iter(self._history.earlier), None)):
            raise JobError(f"{self._spec.name} has no earlier version to go back to.")
        self._update_history(
            run_id=self.context.run_id, candidate=candidate, phase="staged", reason=None
        )
        self.context.store.set("begun", True)

    def execute(self) -> AttemptResult:
        try:
            if self._history.phase in ("staged", "canary", "promoting"):
                self._roll_out()
        except _LimitError as error:
            self.stop()
            return AttemptResult("limit", str(error))
        except CanaryFailedError as error:
            refused = str(self._history.candidate).capitalize()
            self._update_history(phase="undoing", reason=f"{refused} was refused: {error}")
        self.stop()
        return self.poll() or AttemptResult("error", "The rollout was undone.")

    def poll(self) -> AttemptResult | None:
        history = self._history
        if self._begun and history.phase == "done":
            return AttemptResult("exit", exit_code=0)
        if self._begun and history.phase == "undone" and history.reason:
            return AttemptResult("exit", history.reason, exit_code=1)
        return None

    def stop(self) -> None:
        """Restores the last good version, unless this run's was promoted."""
        history = self._history
        if self._begun and history.phase in ("done", "undone"):
            return
        self._undoing = True
        if self._begun:
            self._update_history(phase="undoing")
        self._service.restore_pods(history.good, history.node_selector)
        self.context.revert_changes()
        if history.node_selector and history.node_selector != (now := self._service.newest_nodes):
            # The pool that it ran on was gone already, and the revert has made another.
            self._service.restore_pods(history.good, now)
            self._update_history(node_selector=now)
        self._update_history(phase="undone")
        if history.good:
            self.context.note(f"Still serving {history.good}.")
            self._publish(history.good)
            if self._begun:
                self._emit("rolled-back", history.good, reason=history.reason or "It was stopped.")

    def collect(self) -> None:
        """Deletes the copies of models that are no longer needed. A rollout has no results."""
        history = self._history
        if history.good and history.phase in ("done", "undone"):
            try:
                self._models.prune({revision.model.digest for revision in history.revisions})
            except Exception as error:
                self.context.warn(f"Could not delete the copies of old models: {error}")

    def _roll_out(self) -> None:
        history, service = self._history, self._service
        new, old = history.candidate, history.good
        assert new
        going_back, nodes = self._is_rollback, service.newest_nodes
        if new == old and nodes == history.node_selector:
            self.context.note(f"{str(new).capitalize()} is served already. Checking it.")
        elif history.phase != "promoting" and not going_back:
            self._update_history(phase="canary")
            has_moved = history.node_selector not in ({}, nodes)
            self._try_as_canary(new, old, nodes if service.binds_pods or has_moved else {})
        self._update_history(phase="promoting")
        # First, so that its nodes, which may have GPUs, are free for the pods that replace it.
        service.remove_canary()
        service.deploy("stable", new, nodes)
        # Only now, since the old version may need the old nodes. Any pods there then start again.
        if self.context.retire_old_generations():
            service.deploy("stable", new, nodes)
        self._update_history(node_selector=nodes)
        # Today's samples may ask what an earlier version never knew.
        probe = self._probe(with_samples=not going_back)
        probe.examine(service.pods.ready("stable", new), new)
        service.wait_for_address()
        self._publish(new)
        passed = self._history.serving(new, going_back=going_back)
        passed.model_copy(update={"owner": service.owner}).write(self.context.environment_store)
        self.context.note(f"Serving {new}.")
        if going_back:
            self._emit("rolled-back", new, reason="It was asked for.")
        elif new != old:
            self._emit("promoted", new, previous_version=old and old.model.version)

    def _try_as_canary(self, new: Revision, old: Revision | None, nodes: dict[str, str]) -> None:
        service, probe = self._service, self._probe()
        serving = len(service.pods.ready("stable")) if old else 0
        self.context.note(f"Starting {new} as a canary, with no traffic.")
        service.deploy("canary", new, nodes, canary_size(serving, self._rules.share))
        names = service.pods.ready("canary", new)
        try:
            probe.examine(names, new)
            # With nothing else in the Service, a canary's share would be all of the traffic.
            if old and serving:
                probe.bake(names, new, old)
        except TransientError:
            # If a request has killed it, the kubelet takes a moment to say so.
            self._pause(3)
            service.pods.require_healthy(names)
            raise

    @property
    def _begun(self) -> bool:
        """Whether this attempt has staged its version. Resuming an ended run begins afresh."""
        return bool(self.context.store.get("begun"))

    @property
    def _history(self) -> History:
        history = History.read(self.context.environment_store.get)
        # What served on a cluster that has since been replaced went with it.
        if history.owner and history.owner != self._service.owner:
            return History()
        return history

    def _update_history(self, **changes: Any) -> None:
        self._history.model_copy(update=changes).write(self.context.environment_store)

    @cached_property
    def _service(self) -> Service:
        return Service(self.context, self._pause)

    @property
    def _models(self) -> Models:
        service = self._service
        return Models(self.context, service.pods, service.place, service.owner, self._pause)

    def _probe(self, *, with_samples: bool = True) -> CanaryProbe:
        path = self._rules.samples
        samples = read_samples(path) if path and with_samples else []
        return CanaryProbe(self._service.pods, samples, self._rules, self._pause, self.context.note)

    def _pause(self, seconds: float) -> None:
        self.context.pause(seconds)
        limit = None if self._undoing else self.context.limit()
        if limit and limit.at <= time.time():
            raise _LimitError(f"The rollout reached {limit.name}.")

    def _publish(self, revision: Revision) -> None:
        self.context.publish(endpoint=self._service.endpoint(revision))

    def _emit(self, event: str, served: Revision, **details: Any) -> None:
        model = {"model": served.name, "version": served.model.version}
        self.context.emit(event, **model, digest=served.model.digest, **details)


def revision_of(spec: ServeSpec, model: Model) -> Revision:
    batching = Batching(
        size=spec.batching.max_batch_size,
        timeout_micros=round(spec.batching.timeout.seconds * 1e6),
        queue=spec.batching.max_enqueued_batches,
        threads=spec.batching.threads or math.ceil(spec.container.cpus),
    )
    return Revision(
        name=spec.model.name,
        model=model,
        image=spec.image,
        cpus=spec.container.cpus,
        memory=spec.container.memory,
        gpus=spec.gpus,
        batching=batching if spec.batching.enabled else None,
    )

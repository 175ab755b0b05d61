"""Gets a run its machines, from the first candidate that the clouds will give."""

import math
import time
from collections.abc import Generator, Iterator, Sequence

from ...infra.cloud import Cloud
from ...infra.errors import CapacityError, TransientError
from ...infra.inventory import ownership
from ...infra.request import DEADLINE_MARGIN, Candidate, LaunchRequest, Resources
from ...jobs.runner import JobError, describe_limit
from ...spec.catalog import Offer
from ...spec.models.pipeline import is_kept
from ...spec.models.serve import ServeSpec
from ...spec.models.train import TrainSpec
from ..environment.reconciler import replacement_refused
from ..environment.scaling import with_floor
from ..ledger.records import AttemptRow
from ..ledger.schema import attempts
from ..retries import retrying
from . import budgets, limits, power
from .attempt import Attempt, abandon
from .failover import CandidateIterator
from .replacement import refuse_replacement
from .run import Run

_ROUND_PAUSE_POLLS = 6


class Provisioner:
    def __init__(self, run: Run) -> None:
        assert isinstance(run.spec, TrainSpec | ServeSpec)
        self._run = run
        self._spec = run.spec
        self._refusals: dict[str, str] = {}

    def attempts(self) -> Iterator[Attempt]:
        """Yield attempts until one has neither been refused nor preempted.

        The first is on the machines that exist from before a resume, or from the run before.
        """
        power.note_stops(self._run)  # before this run takes the charges over
        if attempt := self._reattach() or self._take_handed_machines():
            yield attempt
        while attempt is None or attempt.was_preempted or attempt.refusal:
            attempt = yield from self._until_accepted()

    def _reattach(self) -> Attempt | None:
        run = self._run
        row = run.open_attempt
        if row is None:
            return None
        if row.job is None:
            abandon(run, row, "error", "its flow died while provisioning")
            return None
        attempt, job = Attempt(run, row), run.job
        assert job
        retrying(run.world, lambda: job.cloud.allow_ssh_from_worker(job.request, job.builder))
        return attempt

    def _take_handed_machines(self) -> Attempt | None:
        run, giver = self._run, self._run.row.options.get("handed_from")
        if not (giver and run.steps.provisioned()) or run.ledger.attempts(run.id):
            return None
        theirs = LaunchRequest.model_validate(run.ledger.attempts(giver)[-1].request)
        # Another deadline or label would replace the machines.
        same = {"deadline": theirs.deadline, "labels": theirs.labels}
        return Attempt(run, self._record(self._request(theirs.candidate).model_copy(update=same)))

    def _until_accepted(self) -> Generator[Attempt, None, Attempt]:
        """Yield an attempt for each candidate, round after round, until one is not refused."""
        self._refusals.clear()
        waiting = self._spec.wait_for_capacity if isinstance(self._spec, TrainSpec) else None
        give_up = time.monotonic() + (waiting.seconds if waiting else 0)
        while True:
            candidates = CandidateIterator(self._spec, self._run.cloud, self._zones)
            for candidate in self._kept_candidates() or candidates:
                yield (attempt := self._begin(candidate))
                if not (error := attempt.refusal):
                    return attempt
                self._refusals[f"{attempt.machine} in {attempt.location}"] = str(error)
                candidates.rule_out(candidate, error.reach)
            if (left := give_up - time.monotonic()) <= 0:
                tried = "".join(f"\n  {place}: {why}" for place, why in self._refusals.items())
                raise CapacityError(f"No candidate could be had.{tried}")
            self._run.listeners.note("No capacity anywhere. Waiting to try again.")
            self._run.pause(min(left, self._run.world.poll * _ROUND_PAUSE_POLLS))

    def _begin(self, candidate: Candidate) -> Attempt:
        run, request = self._run, self._request(candidate)
        refuse_replacement(run, request)
        # An attempt on another cloud may have left its network, or its cluster, for reuse.
        if any(last.cloud != request.resources.cloud for last in run.ledger.attempts(run.id)[-1:]):
            for step in reversed(run.steps.provisioned()):
                run.reconciler(request).destroy(step)
        return Attempt(run, self._record(request))

    def _zones(self, cloud: Cloud, entry: Resources, offer: Offer) -> Sequence[str | None]:
        try:
            zones = retrying(self._run.world, lambda: cloud.zones(entry, offer))
        except (CapacityError, TransientError) as error:
            self._refusals[f"{offer.machine} in {offer.region}"] = str(error)
            return []
        if not zones:
            self._refusals[f"{offer.machine} in {offer.region}"] = "no zone there offers it"
        return zones

    def _kept_candidates(self) -> list[Candidate]:
        """The candidates in the place of a kept environment, whose disks cannot move."""
        run = self._run
        stored = run.environment.request
        if stored is None or not any(row.run_id != run.id for row in run.steps.provisioned()):
            return []
        kept = LaunchRequest.model_validate(stored)
        there = kept.candidate

        def zones(cloud: Cloud, entry: Resources, offer: Offer) -> Sequence[str | None]:
            # An error here must stop the run, and never pass for a spec that has moved.
            near = (offer.cloud, offer.region) == (there.offer.cloud, there.offer.region)
            return retrying(run.world, lambda: cloud.zones(entry, offer)) if near else []

        staying = [
            found
            for found in CandidateIterator(self._spec, run.cloud, zones)
            if found.same_place(there)
        ]
        if not staying and not run.row.options.get("allow_replace"):
            raise replacement_refused(f"environment in {there.location}", ["the location"])
        for row in reversed([] if staying else run.steps.provisioned()):
            run.reconciler(kept).destroy(row)
        return staying

    def _request(self, candidate: Candidate) -> LaunchRequest:
        run, spec = self._run, self._spec
        nodes = spec.num_nodes if isinstance(spec, TrainSpec) else 1
        hourly = (candidate.offer.usd_hour or 0) * nodes
        limit = limits.first_limit(run.ledger, run.id, spec, hourly)
        if limit and limit.at <= time.time():
            raise JobError(describe_limit(limit.name, spec))
        budgets.admit(run, None if candidate.offer.usd_hour is None else hourly, limit)
        environment, deadline = run.environment, limits.deadline(limit, spec)
        ours = ownership(run.ledger.installation, environment.id, self._expiry())
        request = LaunchRequest(
            spec=spec,
            candidate=candidate,
            environment=environment.id,
            labels=spec.labels | ours,
            public_key=environment.public_key,
            kept=is_kept(spec),
            deadline=deadline and deadline + self._handover_seconds,
            seed_storage=run.seed and run.seed.storage,
        )
        return with_floor(run.ledger, request) or request

    @property
    def _handover_seconds(self) -> int:
        return limits.HANDOVER_SECONDS if self._run.row.options.get("hands_over") else 0

    def _expiry(self) -> float | None:
        """The time after which `reap` may delete this run's resources without its record."""
        spec = self._spec
        waiting = spec.wait_for_capacity if isinstance(spec, TrainSpec) else None
        span = spec.max_duration.seconds + spec.grace.seconds + (waiting.seconds if waiting else 0)
        if is_kept(spec) or span == math.inf:
            return None
        row, span = self._run.row, span + self._handover_seconds
        # It moves in whole hours, so that the steps of one attempt seldom change for the next.
        waited = max((row.first_machine_at or time.time()) - row.created_at, 0)
        return row.created_at + (waited // 3600 + 1) * 3600 + span + DEADLINE_MARGIN

    def _record(self, request: LaunchRequest) -> AttemptRow:
        run, candidate = self._run, request.candidate
        record = attempts.insert().values(
            run_id=run.id,
            number=len(run.ledger.attempts(run.id)) + 1,
            cloud=request.resources.cloud,
            location=candidate.location,
            machine=candidate.offer.machine,
            spot=candidate.offer.spot,
            request=request.model_dump(mode="json"),
            started_at=run.ledger.db.clock,
        )
        run.lease.write(record)
        run.listeners.note(f"Trying {candidate}")
        return run.ledger.attempts(run.id)[-1]

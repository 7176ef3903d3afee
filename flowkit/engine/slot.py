"""One of a step's places to run a job, and the course of that job from lease to commit."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Collection
from typing import TYPE_CHECKING

from flowkit.engine.activity import Turn
from flowkit.engine.ledger import BLOCK
from flowkit.engine.queue import Lease
from flowkit.session.outcome import Action, Failure, Job, Outcome
from flowkit.session.routing import MAX_BATCH
from flowkit.session.state import FLOW_SCOPE
from flowkit.session.work import Superseded
from flowkit.store.codec import members_of
from flowkit.workers.worker import Worker, failure_of

if TYPE_CHECKING:
    from flowkit.engine.step import Step

DEATHS_ALONE = 2
KILLER_ADVICE = "Look for a crash in a library, os._exit(), or a need for more memory than there is."
_KILLER = Failure(f"ProcessDied: the process died each time that this FlowFile was in it. {KILLER_ADVICE}")


class Slot:
    time_slice = 0.1

    def __init__(self, step: Step, worker: Worker) -> None:
        self.worker = worker
        self.busy = False
        self.pack: int | None = None
        self._is_pack_spent = False
        self._open_files: Collection[int] = ()
        self._step = step
        self._ledger = step.ledger
        self._next_number = 0
        self._lease: Lease | None = None
        self._state_version = 0
        self._since = 0.0
        self._consumed = 0
        self._delivered_while_stopping = False

    @property
    def leased(self) -> int:
        return self._lease.held.bit_count() if self._lease else 0

    @property
    def uncounted_seconds(self) -> float:
        """How long it has worked on FlowFiles since its last commit."""
        return time.perf_counter() - self._since if self.leased else 0.0

    @property
    def files_in_use(self) -> set[int]:
        """The content files that its job may still read, add to or queue, even where no queued row needs them."""
        return set(filter(None, [self.pack])).union(self._open_files, self._lease.files if self._lease else ())

    def begin(self, lease: Lease | None, room: int, turns: list[Turn]) -> None:
        self.busy, self._lease, self._consumed = True, lease, 0
        self._state_version, self._since = self._step.state_version, time.perf_counter()
        for turn in turns:
            turn.taken = True
        self._ledger.activity.track(self._run(room, turns))

    async def _run(self, room: int, turns: list[Turn]) -> None:
        step, lease = self._step, self._lease
        try:
            await self._work(room)
            if lease and step.is_suspect(lease):
                step.commons.acquit(lease.batch.numbers[0])
        finally:
            if lease:
                lease.release()
            self.busy, self._lease, self._open_files = False, None, ()
            for turn in turns:
                turn.release()
            step.poke()

    async def _work(self, room: int) -> None:
        step, lease = self._step, self._lease
        job = self._job(room)
        if lease and step.is_suspect(lease) and step.commons.suspects[lease.batch.numbers[0]] >= DEATHS_ALONE:
            job.verdict, job.hold = _KILLER, True
        try:
            outcome = await self._attempt(job)
        except (Exception, Superseded) as error:
            if self._ledger.activity.error:
                return
            # The job may have used numbers, and may still write to its pack.
            self._next_number, self.pack = 0, None
            await self.worker.conclude(committed=False)
            if not isinstance(error, Superseded):
                self._set_back(failure_of(error))
            return
        if self._conflicts(outcome):
            self._next_number = outcome.next_number
            await self.worker.conclude(committed=False)
            return
        synced = self._commit(outcome)
        self._plan_ahead(outcome)
        if synced and (outcome.state or outcome.has_callbacks or job.hold):
            await asyncio.shield(synced)
        if outcome.has_callbacks:
            await self.worker.conclude(committed=True)

    async def _attempt(self, job: Job) -> Outcome:
        step, lease = self._step, self._lease
        timeout = step.plan.options.timeout
        divisible = bool(lease and len(lease.batch) > 1 and not lease.position)
        running = True

        async def deliver(outcome: Outcome) -> bool:
            if not running or limit.expired():
                return False
            # Waiting for the disk, or for room in a queue, is not the trigger's slowness.
            loop = asyncio.get_running_loop()
            deadline, began = limit.when(), loop.time()
            limit.reschedule(None)
            accepted = await self._deliver(outcome)
            if running and deadline is not None:
                limit.reschedule(deadline + loop.time() - began)
            return accepted

        self._since = time.perf_counter()
        # A job begins no trigger after its time slice, so only one that overruns can reach this limit.
        limit = asyncio.timeout(None if timeout is None or job.verdict else timeout + self.time_slice * divisible)
        try:
            async with limit:
                return await self.worker.run(job, deliver)
        except TimeoutError:
            if not limit.expired():
                raise
        finally:
            running = False
        message = f"the trigger took longer than its timeout of {timeout:g} s."
        if not lease or not lease.held:
            raise TimeoutError(message)
        if divisible:
            self._isolate(lease)
            raise Superseded
        self._next_number, self.pack = 0, None
        await self.worker.conclude(committed=False)
        job = self._job(job.room)
        job.verdict = Failure(f"TimeoutError: {message}")
        return await self._attempt(job)

    def _isolate(self, lease: Lease) -> None:
        """Have these FlowFiles run singly, to find the one at fault."""
        self._step.alone.update(members_of(lease.batch, lease.held).numbers)

    async def _deliver(self, outcome: Outcome) -> bool:
        # A source that commits in an endless loop gets one last commit.
        if self._conflicts(outcome) or (self._delivered_while_stopping and not self._lease):
            return False
        self._delivered_while_stopping = self._step.plan.stopping.is_set()
        if synced := self._commit(outcome):
            await asyncio.shield(synced)
        if outcome.state:
            self._state_version = self._step.state_version
        if not self._lease:
            await self._step.wait_for_room()
        return True

    def release_pack(self) -> None:
        """Have the next job begin a new one, since history cannot be trimmed from a pack that is open."""
        self._is_pack_spent = self.busy
        if not self.busy:
            self.pack = None

    def _job(self, room: int) -> Job:
        step, lease = self._step, self._lease
        if self._is_pack_spent:
            self.pack, self._is_pack_spent = None, False
        if not 0 < self._next_number % BLOCK < BLOCK // 2:
            self._next_number = self._ledger.new_block() + 1
        job = Job(
            room=room,
            time_slice=self.time_slice,
            max_triggers=step.triggers_left,
            flushing=step.flushing,
            next_number=self._next_number,
            pack=self.pack,
        )
        if lease:
            job.batch, job.edge = lease.batch, lease.queue.edge
            job.attempts, job.position = lease.attempts, lease.position
        return job

    def _conflicts(self, outcome: Outcome) -> bool:
        """Whether the job saw state that another has changed. From then on, the step's jobs take turns."""
        step = self._step
        if not outcome.used_state or (self._state_version == step.state_version and not step.state_version % 2):
            return False
        if step.parallelism > 1:
            step.log.info("Its triggers share state, so they now run one at a time.")
        step.parallelism = 1
        if not self._lease:
            step.timing.trigger_at = self._ledger.clock.now()
        return True

    def _commit(self, outcome: Outcome) -> asyncio.Future[None] | None:
        step, status = self._step, self._step.status
        self._next_number, self.pack, self._open_files = outcome.next_number, outcome.pack, outcome.open_files
        since, self._since = self._since, time.perf_counter()
        self._consumed += outcome.consumed.bit_count()
        status.seconds += self._since - since
        status.failures += outcome.failures
        status.taken += outcome.consumed.bit_count()
        for name, delta in outcome.counters.items():
            status.counters[name] = status.counters.get(name, 0) + delta
        if not (outcome.consumed or outcome.outputs or outcome.state or outcome.files):
            # A callback may acknowledge what an earlier job committed.
            return self._ledger.all_synced() if outcome.has_callbacks else None
        taken = self._lease.consume(outcome.consumed) if self._lease else []
        synced = self._ledger.record(step.plan.name, taken, outcome, self._since - since)
        if outcome.state:
            step.state_version += 1
            synced.add_done_callback(self._state_synced)
        if step.plan.uses_flow_state and any(scope == FLOW_SCOPE for scope, _ in outcome.state):
            # They run once this job gives up its turn, by when the change is on the disk.
            for watcher in step.commons.flow_state_watchers:
                if watcher is not step:
                    watcher.wake()
        return synced

    def _state_synced(self, _: object) -> None:
        self._step.state_version += 1

    def _plan_ahead(self, outcome: Outcome) -> None:
        step, lease, timing = self._step, self._lease, self._step.timing
        now = self._ledger.clock.now()
        if lease:
            if not (self._consumed or outcome.trouble):
                step.least_offer = max(step.least_offer, 2 * len(lease.batch))
            self._give_back(lease)
        if outcome.trouble:
            if self._consumed or outcome.requests.progressed:
                timing.progressed(now)
            self._set_back(outcome.trouble)
        elif step.plan.has_input or not lease:
            timing.heed(outcome, now, stalled=bool(lease) and not self._consumed)
            if lease and timing.has_just_stuck:
                step.explain_stall(lease)
            step.flushing &= outcome.requests.again is not None
        keeps_timer = step.processor.triggers_when_empty or step.processor.gathers_inputs()
        if lease and outcome.failures and keeps_timer and outcome.requests.wake is None:
            # The trigger may have raised before it could set its timer again.
            timing.wake(now)
        if step.triggers_left is not None:
            preparing = bool(outcome.outputs) and all(out.action is Action.CHECKPOINTED for out in outcome.outputs)
            if not preparing and (lease or outcome.requests.again is None):
                step.triggers_left = max(0, step.triggers_left - outcome.triggers)
            if lease or outcome.requests.again is None:
                timing.ignore_schedule(now)

    def _give_back(self, lease: Lease) -> None:
        self._resize_jobs(len(lease.batch))
        if self._consumed and self._step.alone:
            self._step.alone.discard(lease.batch.numbers[0])
        lease.release()

    def _resize_jobs(self, leased: int) -> None:
        """Lease about twice what a job gets through, so that slow steps do not unpack what they give back."""
        step = self._step
        if not self._consumed:
            step.job_size = MAX_BATCH
        elif self._consumed < leased:
            step.job_size = min(MAX_BATCH, 2 * self._consumed)
        elif leased == step.job_size:
            step.job_size = min(MAX_BATCH, 2 * leased)

    def _set_back(self, failure: Failure) -> None:
        timing, now = self._step.timing, self._ledger.clock.now()
        timing.set_back(failure, now)
        if failure.unavailable:
            self._ledger.on_wait()
        if not self._lease:
            timing.retry_trigger(now)

"""A step with `workers`: its jobs run side by side in processes, and commit in the order of their leases."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import cast

from flowkit.engine.activity import Turn
from flowkit.engine.queue import UNLIMITED, Lease, Wanted
from flowkit.engine.slot import DEATHS_ALONE, KILLER_ADVICE, Slot
from flowkit.engine.step import Commons, Step, least_room
from flowkit.model.processor import Processor
from flowkit.session.context import Plan
from flowkit.session.outcome import Action, Failure, Job, Outcome
from flowkit.session.routing import MAX_BATCH
from flowkit.session.work import Superseded
from flowkit.store.codec import runs
from flowkit.workers.process import ProcessDied
from flowkit.workers.remote import ProcessWorker

_JOB_SECONDS = 0.08
_FASTEST_GROWTH = 32


class Crew(Step):
    def __init__(
        self,
        processor: Processor,
        plan: Plan,
        commons: Commons,
        new_worker: Callable[[Callable[[ProcessDied], None]], ProcessWorker],
    ) -> None:
        super().__init__(processor, plan, commons, lambda: new_worker(self._replace_idle))
        self.parallelism = processor.options.workers
        self.job_size = 1
        self.may_crash = False
        self.line: list[CrewSlot] = []
        """The busy slots, in the order of their leases. Only the first may commit."""
        self.is_stalled = False
        """Whether its last job took nothing. It may want more at once, so it is then offered everything."""
        self.slots = self._new_slots()

    def _new_slots(self) -> list[Slot]:
        return [CrewSlot(self, self._new_worker()) for _ in range(self.parallelism)]

    def _wind_down(self) -> None:
        super()._wind_down()
        for slot in self.slots:
            cast(ProcessWorker, slot.worker).announce_stop()

    def _workers_to_start(self) -> list[Slot]:
        return [slot for slot in self.slots if not slot.busy]

    def _workers_to_stop(self) -> list[Slot]:
        return self.slots

    def _replace_idle(self, death: ProcessDied) -> None:
        self.log.warning("An idle worker process ended with %s, and is replaced.", death.how)
        self.started = False
        # One that never lasts must not be started in a tight loop.
        self.timing.paused_until = max(self.timing.paused_until, self.ledger.clock.now() + self.plan.options.backoff)
        self.poke()

    @property
    def _sharers(self) -> int:
        # Where a whole batch is quick work, cutting it up costs the engine more than it saves.
        return 1 if self.job_size == MAX_BATCH else self.parallelism

    def _lease(self, count: int, size: int, now: float) -> Lease | None:
        if self.line and (self.is_stalled or self.line[-1].is_void or any(each.resumed.count for each in self.inputs)):
            return None
        share = -(-self._room()[0] // self._sharers)
        return super()._lease(min(count, share), size, now)

    def _room(self) -> tuple[int, int]:
        return least_room(self.gates, self.parallelism)


class CrewSlot(Slot):
    """It keeps its place in the line until its whole lease is done, in as many jobs as that takes.

    Where it cannot go on, the jobs behind it are void: they roll back, since they would overtake.
    """

    _step: Crew
    # Well above what a job is sized for, as the jobs behind wait while a rest is worked off.
    time_slice = 3 * _JOB_SECONDS
    is_void = False
    _turn: asyncio.Future[None] | None = None

    def begin(self, lease: Lease | None, room: int, turns: list[Turn]) -> None:
        self._step.line.append(self)
        self.is_void = False
        self._rest: list[Lease] = []
        """What comes before the next job in line, last first."""
        self._singly = False
        self._deaths = 0
        self._verdict: Failure | None = None
        super().begin(lease, room, turns)

    @property
    def leased(self) -> int:
        return super().leased + sum(lease.held.bit_count() for lease in self._rest) if self.busy else 0

    async def _work(self, room: int) -> None:
        step = self._step
        try:
            while True:
                self._can_go_on = True
                await super()._work(room)
                if self._lease and self._lease.held:
                    self._rest.insert(len(self._rest) - self._checkpoints, self._lease)
                self._lease = None
                # With nobody behind and no culprit to find, the scheduler can deal with the rest.
                if not (self._rest and (self._singly or step.line[-1] is not self) and await self._may_go_on()):
                    return
                self._take_next()
                room = max(1, least_room(step.gates)[0])
        finally:
            self._leave_line()

    async def _may_go_on(self) -> bool:
        step = self._step
        if not self._can_go_on or self.is_void or self._ledger.activity.error:
            return False
        if self._rest[-1].position:
            await self._ledger.all_synced()
        # The step that would make room may be waiting for its turn at the flow's state.
        if not step.plan.uses_flow_state:
            await step.wait_for_room()
        return not step.plan.stopping.is_set()

    def _take_next(self) -> None:
        old = self._rest.pop()
        portions = old.release()
        window = portions[0].window
        parts = [(portion.parcel, start, stop) for portion in portions for start, stop in runs(portion.mask)]
        if self._singly and not old.position:
            (parcel, start, stop), *others = parts
            parts = [(parcel, start, start + 1)]
            if others := [(parcel, start + 1, stop)] * (start + 1 < stop) + others:
                self._rest.append(Lease(old.queue, window, others))
        self._lease, self._consumed = Lease(old.queue, window, parts), 0
        self._state_version = self._step.state_version

    def _leave_line(self) -> None:
        line = self._step.line
        place = line.index(self)
        del line[place]
        if self._rest or (self._lease and self._lease.held):
            for slot in line[place:]:
                slot.is_void = True
        while self._rest:
            self._rest.pop().release()
        for slot in line:
            if slot.is_void or slot is line[0]:
                slot._end_wait()

    async def _wait_for_turn(self) -> bool:
        """Whether this job may commit. The engine counts as quiet meanwhile, as the first may wait for room."""
        if not self.is_void and self._step.line[0] is not self:
            began = time.perf_counter()
            self._turn = asyncio.get_running_loop().create_future()
            self._ledger.activity.end()
            try:
                await self._turn
            finally:
                self._end_wait()
            self._since += time.perf_counter() - began
        return not self.is_void

    def _end_wait(self) -> None:
        turn, self._turn = self._turn, None
        if turn:
            self._ledger.activity.begin()
            if not turn.done():
                turn.set_result(None)

    def _job(self, room: int) -> Job:
        job = super()._job(room)
        self._checkpoints = 0
        if self._verdict:
            job.verdict, job.hold, self._verdict = self._verdict, True, None
        return job

    async def _attempt(self, job: Job) -> Outcome:
        await self.worker.start()
        began = time.perf_counter()
        try:
            outcome = await super()._attempt(job)
        except ProcessDied as death:
            if job.verdict or not (self._lease and self._lease.held):
                raise
            self._note_death(death)
            raise Superseded from None
        self._seconds = time.perf_counter() - began
        self._deaths = 0
        self._singly &= not outcome.failures
        if not await self._wait_for_turn():
            raise Superseded
        return outcome

    def _note_death(self, death: ProcessDied) -> None:
        self._step.log.warning("A worker process ended with %s, and is replaced.", death.how)
        self._deaths = 0 if self._consumed else self._deaths + self._singly
        self._singly = True
        if self._deaths >= DEATHS_ALONE:
            self._verdict = Failure(
                f"ProcessDied: its worker process ended with {death.how} each time that this FlowFile was in it. "
                + KILLER_ADVICE
            )

    def _isolate(self, lease: Lease) -> None:
        self._singly = True

    async def _deliver(self, outcome: Outcome) -> bool:
        return await self._wait_for_turn() and await super()._deliver(outcome)

    def _commit(self, outcome: Outcome) -> asyncio.Future[None] | None:
        synced = super()._commit(outcome)
        if self._lease:
            # Half-done work keeps this place in the line, so it is leased before the scheduler sees it.
            queue = self._lease.queue
            wanted = Wanted(MAX_BATCH, UNLIMITED, self._ledger.clock.now(), UNLIMITED, UNLIMITED, ())
            for output in outcome.outputs:
                if output.action is Action.CHECKPOINTED and (resumed := queue.lease(queue.resumed, wanted)):
                    self._rest.insert(len(self._rest) - self._checkpoints, resumed)
                    self._checkpoints += 1
        return synced

    def _plan_ahead(self, outcome: Outcome) -> None:
        super()._plan_ahead(outcome)
        if not self._consumed or outcome.requests.pause is not None:
            self._can_go_on = False

    def _give_back(self, lease: Lease) -> None:
        """Keep the rest, and size the next jobs by the pace of this one."""
        step = self._step
        if step.is_stalled:
            step.job_size = 1
        step.is_stalled = not self._consumed
        if step.is_stalled:
            step.job_size = MAX_BATCH
        elif not self._singly:
            fitting = round(self._consumed * _JOB_SECONDS / self._seconds)
            if fitting * 2 > MAX_BATCH and self._consumed * _FASTEST_GROWTH >= MAX_BATCH:
                step.job_size = MAX_BATCH
            # A small job is mostly overhead, and says little about a large one.
            elif fitting > step.job_size or self._seconds > _JOB_SECONDS:
                step.job_size = max(1, min(fitting, MAX_BATCH, max(step.job_size, _FASTEST_GROWTH * self._consumed)))

    def _set_back(self, failure: Failure) -> None:
        self._can_go_on = False
        super()._set_back(failure)

"""Running a step in a worker process."""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from pickle import loads
from typing import Any

from flowkit.model.errors import FlowError
from flowkit.model.processor import Processor
from flowkit.session.context import Plan
from flowkit.session.outcome import Job, Outcome
from flowkit.session.work import Superseded
from flowkit.store.place import Place
from flowkit.workers.child import Link
from flowkit.workers.local import LocalWorker
from flowkit.workers.process import Process, ProcessDied, Surroundings
from flowkit.workers.worker import Deliver


def ship_step(processor: Processor, plan: Plan | None = None) -> bytes:
    """The step and its plan, less what ties the plan to this process. With no plan, a trial. Raises FlowError."""
    from flowkit.workers.shipping import Unshippable, ship

    try:
        untied: dict[str, Any] = dict.fromkeys(("now", "wake", "stopping", "follow"))
        return ship((processor, plan and replace(plan, **untied)))
    except Unshippable as error:
        clause = f"cannot go to worker processes: {error}. Make that value in setup= or on_start, or remove workers=."
        raise FlowError([processor.problem(clause)]) from None


class ProcessWorker:
    """A job that is cancelled takes its process with it, and `start` then makes another."""

    def __init__(
        self,
        shipped: bytes,
        plan: Plan,
        folder: Path,
        surroundings: Surroundings,
        on_idle_death: Callable[[ProcessDied], None],
    ) -> None:
        self._plan = plan
        self._opening: tuple[Any, ...] = Resident, shipped, folder
        listeners: dict[str, Any] = {"wake": plan.wake, "follow": plan.follow, "idle_death": on_idle_death}
        self._new_process: Callable[[], Process] = partial(Process, surroundings, listeners)
        self._process = self._new_process()
        self._started = False

    async def start(self) -> None:
        """Do nothing if the process is ready."""
        if not self._process.is_alive:
            self._process, self._started = self._new_process(), False
            try:
                await self._process.open(*self._opening)
            except BaseException:
                self._process.kill()
                raise
            if self._plan.stopping.is_set():
                self.announce_stop()
        if not self._started:
            await self._process.call("start", self._clock_offset())
            self._started = True

    async def run(self, job: Job, deliver: Deliver) -> Outcome:
        outcome: Outcome | None = await self._process.call("run", job, self._clock_offset(), answer=deliver)
        if outcome is None:
            raise Superseded
        return outcome

    async def conclude(self, *, committed: bool) -> None:
        if self._process.is_alive:
            with contextlib.suppress(ProcessDied):  # As when the engine dies between a commit and its callbacks.
                await self._process.call("conclude", committed)

    def announce_stop(self) -> None:
        self._process.tell("announce_stop")

    async def stop(self) -> None:
        if self._process.is_alive and self._started:
            try:
                await self._process.call("stop")
            finally:
                await self._process.end()

    def close(self) -> None:
        self._process.kill()

    def _clock_offset(self) -> float:
        """How far the flow's clock is from the wall's, which only a test's is."""
        offset = self._plan.now() - time.time()
        return offset if abs(offset) > 0.1 else 0


class Resident:
    """The step, inside its process."""

    def __init__(self, link: Link, shipped: bytes, folder: Path) -> None:
        processor, plan = loads(shipped)
        self._link = link
        self._offset = 0.0
        self._stopping = plan.stopping = threading.Event()
        plan.now = lambda: time.time() + self._offset
        plan.wake = partial(link.notify, "wake")
        plan.follow = partial(link.notify, "follow")
        self._worker = self._new_worker(processor, plan, folder)

    def _new_worker(self, processor: Processor, plan: Plan, folder: Path) -> LocalWorker:
        return LocalWorker(processor, plan, Place(folder), None)

    async def start(self, offset: float) -> None:
        self._offset = offset
        await self._worker.start()

    async def run(self, job: Job, offset: float) -> Outcome | None:
        self._offset = offset
        try:
            return await self._worker.run(job, self._link.ask)
        except Superseded:
            return None

    async def conclude(self, committed: bool) -> None:
        await self._worker.conclude(committed=committed)

    def announce_stop(self) -> None:
        self._stopping.set()

    async def stop(self) -> None:
        try:
            await self._worker.stop()
        finally:
            self._worker.close()

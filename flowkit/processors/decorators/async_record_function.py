"""An async `@record_processor`: `concurrency` records at a time, from one FlowFile or many, with results in order."""

from __future__ import annotations

import asyncio
import inspect
from functools import partial

from flowkit.model.errors import delay_of
from flowkit.processors.decorators.record_function import Outage, Pairs, RecordFunction, Results, write_part
from flowkit.processors.decorators.record_progress import Part, Progress
from flowkit.processors.decorators.threads import at_once, in_thread
from flowkit.records.base import BLOCK
from flowkit.session.context import Context
from flowkit.session.outcome import means_waiting
from flowkit.session.session import Session

_AHEAD_OF_A_SLOW_CALL = 20
"""Times `concurrency`: how many records may be in hand, beyond the part that has the oldest call."""


class AsyncRecordFunction(RecordFunction):
    _is_async = True

    async def on_trigger(self, session: Session, context: Context) -> None:
        flowfile = session.get()
        assert flowfile
        run = in_thread if flowfile.size > BLOCK else at_once
        with self._progress(flowfile, context) as progress:
            calls = _Calls(self, Results(self, flowfile, context), progress)
            try:
                for waiting in list(progress.in_hand):
                    await calls.start(waiting)
                while await calls.make_room() and (part := await run(progress.read)):
                    progress.in_hand.append(part)
                    await calls.start(part)
                await calls.finish()
            finally:
                await calls.cancel()
            with self.outputs(session, progress.source, in_place=True) as outputs:
                parts = progress.finished_parts()
                while part := await run(partial(next, parts, None)):
                    write_part(outputs, part)
                self._finish(outputs, progress)
                await run(outputs.complete)
                outputs.transfer()

    def _bind(self, resource: object) -> None:
        super()._bind(resource)
        self._turns = asyncio.Semaphore(self.options.concurrency)
        self._asked_to_wait: BaseException | None = None
        """The latest error with a delay. It also holds back the FlowFiles that are under way beside its own."""


class _Calls:
    """The calls for one FlowFile. After an error that is no record's fault, it starts no more."""

    def __init__(self, step: AsyncRecordFunction, results: Results, progress: Progress) -> None:
        self._step = step
        self._results = results
        self._progress = progress
        self._tasks: set[asyncio.Task[None]] = set()
        self._ended = asyncio.Event()
        self._errors: list[BaseException] = []
        self._waited_for = step._asked_to_wait

    async def start(self, part: Part) -> None:
        turns, count = self._step._turns, len(part.chunk)
        is_alone = self._step.options.concurrency == 1
        for index in [each for each in range(part.done, count) if each not in part.early]:
            await turns.acquire()
            if (asked := self._step._asked_to_wait) and asked is not self._waited_for and not self._errors:
                self._errors.append(asked)
            if self._errors:
                turns.release()
                return
            if is_alone:
                try:
                    await self._call(part, index)
                finally:
                    turns.release()
            else:
                self._tasks.add(task := asyncio.create_task(self._call(part, index)))
                task.add_done_callback(self._end)

    async def make_room(self) -> bool:
        """Wait until another part may be read. False if none should be."""
        in_hand, most = self._progress.in_hand, _AHEAD_OF_A_SLOW_CALL * self._step.options.concurrency
        while not self._errors:
            # The last stays, so that a small file is never saved and read again.
            while len(in_hand) > 1 and in_hand[0].done == len(in_hand[0].chunk):
                self._progress.save(in_hand.popleft())
            if len(in_hand) < 2 or sum(len(part.chunk) or 1 for part in in_hand) - len(in_hand[0].chunk) < most:
                return True
            await self._next_end()
        return False

    async def finish(self) -> None:
        """Also after an error, since those in flight have been paid for."""
        while self._tasks:
            await self._next_end()
        for error in self._errors:
            if not means_waiting(error):
                raise error
        if self._errors:
            raise Outage(max(self._errors, key=lambda error: delay_of(error) or 0))

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def _call(self, part: Part, index: int) -> None:
        results = self._results
        outcome: Pairs | str
        try:
            result = results.call(part.chunk.records[index])
            if inspect.isasyncgen(result):
                outcome = [results.pair(each) async for each in result]
            else:
                outcome = results.pairs(await result)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if isinstance(error, MemoryError) or not isinstance(error, Exception) or means_waiting(error):
                self._errors.append(error)
                part.restore(index)
                if delay_of(error):
                    self._step._asked_to_wait = error
                return
            outcome = results.reason(part, index, error)
        part.early[index] = outcome
        while part.done in part.early:
            results.keep(part, part.done, part.early.pop(part.done))
            part.done += 1

    def _end(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        self._step._turns.release()
        if not task.cancelled() and (error := task.exception()):
            self._errors.append(error)
        self._ended.set()

    async def _next_end(self) -> None:
        self._ended.clear()
        await self._ended.wait()

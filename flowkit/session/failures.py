"""What becomes of a job's FlowFiles that failed: their fate, and the attributes that say why."""

import traceback
from collections.abc import Iterator
from itertools import islice

from flowkit.model.batch import Batch
from flowkit.model.errors import DamagedContent, Reject, storable, summary, user_traceback
from flowkit.model.flowfile import FlowFile
from flowkit.model.tracebacks import LONGEST_MESSAGE, frames_only
from flowkit.session.context import Plan
from flowkit.session.outcome import Action, Failure, Job
from flowkit.session.routing import Fate
from flowkit.store.content import SMALL, verify

Routed = dict[Fate | str, list[FlowFile | Batch]]
"""FlowFiles by their fate. Text stands for being sent to that relationship."""
_MOST_STREAKS = 20
_MOST_CAUSES = 10


class Failures:
    def __init__(self, plan: Plan, job: Job) -> None:
        self._plan = plan
        self._job = job
        self._latest: dict[object, tuple[list[str] | None, str, int]] = {}
        """For each place that raised: its latest messages, their traceback, and the number of their streak."""
        self._streaks = 0

    def charge(self, routed: Routed, flowfiles: list[FlowFile], error: BaseException, *, final: bool) -> None:
        message = summary(error)
        text, streak = self._traceback(error, message)
        final, hold = final or isinstance(error, Reject), isinstance(error, DamagedContent)
        fate = self._fate(text, final=final, hold=hold)._replace(streak=streak)
        self._route(routed, flowfiles, fate, message, type(error).__name__)

    def _traceback(self, error: BaseException, message: str) -> tuple[str, int]:
        """FlowFiles that fail alike, one after another, share a batch and its traceback.

        A batch for each would be slow where thousands fail, so past a limit they share just the frames.
        """
        place = type(error), tuple((frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__))
        latest = self._latest.get(place)
        if latest and latest[0] is None:
            return latest[1:]
        messages = [message, *map(summary, islice(_causes(error), _MOST_CAUSES))]
        if not latest or latest[0] != messages:
            self._streaks += 1
            text = storable(user_traceback(error))
            is_shared = latest and self._streaks > _MOST_STREAKS
            latest = (None, frames_only(text), self._streaks) if is_shared else (messages, text, self._streaks)
            self._latest[place] = latest
        return latest[1:]

    def pass_verdict(self, routed: Routed, flowfiles: list[FlowFile], verdict: Failure) -> None:
        fate = self._fate(verdict.traceback or verdict.message, final=False, hold=self._job.hold)
        self._route(routed, flowfiles, fate, verdict.message, verdict.message.partition(":")[0])

    def hold_damaged(self, routed: Routed) -> None:
        """Large content is checked at its end, so a parser may have tripped over damage and blamed the data."""
        damaged = []
        for fate, items in routed.items():
            if (fate if isinstance(fate, str) else fate.relationship) == "failure":
                for index, item in enumerate(items):
                    batch = item if isinstance(item, Batch) else Batch.of([item]) if item.size > SMALL else None
                    if batch and (faults := _large_faults(batch)):
                        damaged += [(batch[row], str(error)) for row, error in faults.items()]
                        items[index] = batch.select([row for row in range(len(batch)) if row not in faults])
                items[:] = [item for item in items if not isinstance(item, Batch) or len(item)]
        for flowfile, message in damaged:
            fate = self._fate(storable(message), final=True, hold=True)
            self._route(routed, [flowfile], fate, message, "DamagedContent")

    def _fate(self, error: str, *, final: bool, hold: bool) -> Fate:
        if not (final or hold) and self._job.attempts < self._plan.options.retries:
            return Fate(Action.PENALIZED, position=self._job.position, error=error)
        if self._plan.routes["failure"] and not hold:
            return Fate(Action.SENT, "failure", error=error)
        return Fate(Action.HELD, "failure", position=self._job.position, error=error)

    def _route(self, routed: Routed, flowfiles: list[FlowFile], fate: Fate, message: str, kind: str) -> None:
        if fate.action is not Action.PENALIZED:
            details = {
                "error.message": storable(message[:LONGEST_MESSAGE]),
                "error.type": kind,
                "error.step": self._plan.name,
                "error.attempts": str(self._job.attempts + 1),
            }
            flowfiles = [flowfile.replace(attributes=details) for flowfile in flowfiles]
        routed.setdefault(fate, []).extend(flowfiles)


def _causes(error: BaseException) -> Iterator[BaseException]:
    while cause := error.__cause__ or error.__context__:
        yield (error := cause)


def _large_faults(batch: Batch) -> dict[int, DamagedContent]:
    """The damage in contents too large to be checked by their first read, by row, unless it is already known."""
    faults = {}
    for row, size in enumerate(batch.sizes()):
        if size > SMALL and batch[row].attributes.get("error.type") != "DamagedContent":
            try:
                verify(batch[row])
            except DamagedContent as error:
                faults[row] = error
    return faults

"""What live views need beyond totals: rates, their history, recent log lines and the bottleneck."""

import bisect
import logging
import math
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

import msgspec

from flowkit.engine.ledger import Ledger
from flowkit.engine.outline import shown
from flowkit.engine.status import LastRun, LogLine, Pace, QueueStatus, StepStatus, Summary
from flowkit.engine.step import Step
from flowkit.model.wiring import Edge
from flowkit.session.outcome import Action, Output

_RATE_SECONDS = 5
_POINTS = 60
_LOG_LINES = 100
_LONGEST_LINE = 4000
_MOSTLY_BUSY = 0.8


class _Totals(NamedTuple):
    second: int
    taken: int
    sent: int
    sent_bytes: int
    failures: int
    seconds: float


def _totals(second: int, status: StepStatus) -> _Totals:
    return _Totals(second, status.taken, status.sent, status.sent_bytes, status.failures, status.seconds)


class _Recent(logging.Filter):
    """A filter, since a handler would silence the one that Python falls back on in a program with no logging set up."""

    def __init__(self) -> None:
        self.lines: deque[LogLine] = deque(maxlen=_LOG_LINES)

    def filter(self, record: logging.LogRecord) -> bool:
        try:
            text = logging.Formatter().format(record)
        except Exception:  # The handlers report a message that does not fit its arguments.
            return True
        self.lines.append(LogLine(record.created, record.levelname, shown(text)[:_LONGEST_LINE]))
        return True


class Monitor:
    """It notes a step's totals as each hop commits, so an idle flow pays nothing."""

    def __init__(self, ledger: Ledger, steps: Mapping[str, Step], earlier: LastRun) -> None:
        self.carried = Counter(dict(earlier.carried))
        self._last_carried: dict[Edge, float] = {}
        self._steps = steps
        self._began = time.monotonic()
        kept = _POINTS * _RATE_SECONDS + 2
        self._marks = {name: deque([_totals(-1, step.status)], kept) for name, step in steps.items()}
        self._recent = {name: _Recent() for name in steps}
        for name, step in steps.items():
            step.log.addFilter(self._recent[name])
        ledger.observers.append(self._mark)

    def close(self) -> None:
        for name, step in self._steps.items():
            step.log.removeFilter(self._recent[name])

    def logs(self, step: str) -> list[LogLine]:
        return list(self._recent[step].lines.copy()) if step in self._recent else []

    def paced(self, summary: Summary) -> Summary:
        now = time.monotonic() - self._began
        steps = [msgspec.structs.replace(step, pace=self._pace(step.name, now)) for step in summary.steps]
        queues = [self._with_traffic(queue, now) for queue in summary.queues]
        summary = msgspec.structs.replace(summary, steps=steps, queues=queues)
        summary.bottleneck = self._bottleneck(summary)
        return summary

    def _with_traffic(self, queue: QueueStatus, now: float) -> QueueStatus:
        is_moving = now - self._last_carried.get(queue.edge, -math.inf) <= _RATE_SECONDS
        return msgspec.structs.replace(queue, carried=self.carried[queue.edge], is_moving=is_moving)

    def _mark(self, name: str, outputs: Sequence[Output]) -> None:
        if marks := self._marks.get(name):
            now = time.monotonic() - self._began
            if marks[-1].second == int(now):
                marks.pop()
            marks.append(_totals(int(now), self._steps[name].status))
            for output in outputs:
                if output.edge and output.action is Action.SENT:
                    self.carried[output.edge] += len(output.batch)
                    self._last_carried[output.edge] = now

    def _pace(self, name: str, now: float) -> Pace:
        marks, second = list(self._marks[name]), int(now)

        def by_end_of(second: int) -> _Totals:
            return marks[max(0, bisect.bisect_right(marks, second, key=itemgetter(0)) - 1)]

        start = max(0, second - _RATE_SECONDS)
        rates = [
            max(0, new - old) / max(1, now - start) for new, old in zip(marks[-1], by_end_of(start - 1), strict=True)
        ]
        _, taken, sent, sent_bytes, failures, _ = rates
        totals = [by_end_of(second - 1 - back * _RATE_SECONDS).sent for back in range(_POINTS, -1, -1)]
        history = [(new - old) / _RATE_SECONDS for old, new in pairwise(totals)]
        return Pace(taken, sent, sent_bytes, failures, _busy(self._steps[name], marks, start, now), history)

    def _bottleneck(self, summary: Summary) -> str | None:
        """The step with the fullest queue among those that are behind and that nothing downstream holds back."""
        fills = {}
        for step in summary.steps:
            scheduler = self._steps[step.name]
            queues = [queue for queue in summary.queues if queue.edge.step == step.name]
            if any(queue.count for queue in scheduler.inputs) and not scheduler.full_gate():
                fill = max(queue.fill for queue in queues)
                if fill >= 1 or step.pace.busy >= _MOSTLY_BUSY or step.state in ("waiting", "failing", "stopped"):
                    fills[step.name] = fill, step.pace.busy
        return max(fills, key=fills.__getitem__, default=None)


def _busy(step: Step, marks: Sequence[_Totals], start: int, now: float) -> float:
    """A slow job counts while it runs, and only for its part since `start`, so the share does not swing."""
    worked = sum(min(slot.uncounted_seconds, now - start) for slot in step.slots)
    for old, new in pairwise(marks):
        if new.second >= start:
            worked += min(new.seconds - old.seconds, (new.second + 1 - start) * step.parallelism)
    return min(1.0, worked / step.parallelism / max(1, now - start))

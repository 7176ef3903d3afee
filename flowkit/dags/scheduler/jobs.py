"""The work that needs user code, and the limits on how much of it goes on at once."""

import heapq
import itertools
import logging
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

from flowkit.dags.contract import Instance, Run
from flowkit.dags.rules import FINISHED
from flowkit.dags.scheduler.graph import Node

log = logging.getLogger("flowkit.dags")


@dataclass(eq=False, slots=True)
class TaskJob:
    node: Node
    instance: Instance
    verdict: str | None = None
    is_cancelled: bool = False
    on_cancel: Callable[[], None] | None = None

    @property
    def is_wanted(self) -> bool:
        return self.node.run.is_current and self.instance.state not in FINISHED

    def cancel(self) -> None:
        if not self.is_cancelled and self.on_cancel:
            self.on_cancel()
        self.is_cancelled = True


@dataclass(eq=False, slots=True)
class ExpandJob:
    node: Node


@dataclass(eq=False, slots=True)
class CallbackJob:
    file: str
    run: Run
    reason: str


Job = TaskJob | ExpandJob | CallbackJob


class Slots:
    """Ready jobs stand in one line per set of limits, so a full pool holds up only its own."""

    def __init__(self, parallelism: int, *, needs_pools: bool, backwards: bool) -> None:
        self.pools: dict[str, int] = {}
        self._parallelism = parallelism
        self._needs_pools = needs_pools
        self._direction = -1 if backwards else 1
        self._lines: dict[Hashable, list[tuple[int, float, int, TaskJob]]] = {}
        self._used: Counter[Hashable] = Counter()
        self._order = itertools.count()
        self._warned: set[str] = set()

    def offer(self, job: TaskJob) -> None:
        task, run = job.node.task, job.node.run.record
        of_task = task.max_active_tis_per_dag is not None and task.task_id
        of_run = task.max_active_tis_per_dagrun is not None and (task.task_id, run.run_id)
        line = run.dag_id, task.pool, task.pool_slots, of_task, of_run
        entry = -task.priority, self._direction * run.logical_date.timestamp(), next(self._order), job
        heapq.heappush(self._lines.setdefault(line, []), entry)

    def admit(self) -> Iterator[TaskJob]:
        """Take slots for all that fit, the highest priority first, then the oldest run (backwards, the newest)."""
        while self._lines and self._used["all"] < self._parallelism:
            heads = [line for key in list(self._lines) if (line := self._open_line(key))]
            if not heads:
                return
            job = heapq.heappop(min(heads, key=lambda line: line[0]))[-1]
            self.take(job)
            yield job

    def take(self, job: TaskJob, sign: int = 1) -> None:
        for key, need, _ in self._limits(job):
            self._used[key] += sign * need
            if not self._used[key]:
                del self._used[key]

    def release(self, job: TaskJob) -> None:
        self.take(job, -1)

    def _open_line(self, key: Hashable) -> list[tuple[int, float, int, TaskJob]] | None:
        line = self._lines[key]
        while line and not line[0][-1].is_wanted:
            heapq.heappop(line)
        if not line:
            del self._lines[key]
            return None
        fits = all(most < 0 or self._used[key] + need <= most for key, need, most in self._limits(line[0][-1]))
        return line if fits else None

    def _limits(self, job: TaskJob) -> tuple[tuple[Hashable, int, int], ...]:
        task, spec = job.node.task, job.node.run.spec
        size = self.pools.get(task.pool, 0 if self._needs_pools else -1)
        if 0 <= size < task.pool_slots and task.pool not in self._warned:
            self._warned.add(task.pool)
            log.warning("%s waits: %s", f"{spec.dag_id}.{task.task_id}", too_small(task.pool, task.pool_slots))
        per_task, per_run = task.max_active_tis_per_dag, task.max_active_tis_per_dagrun
        return (
            ("all", 1, -1),
            (("pool", task.pool), task.pool_slots, size),
            (("dag", spec.dag_id), 1, spec.max_active_tasks),
            (("task", spec.dag_id, task.task_id), 1, -1 if per_task is None else per_task),
            (("run", spec.dag_id, task.task_id, job.instance.run_id), 1, -1 if per_run is None else per_run),
        )


def too_small(pool: str, need: int) -> str:
    return f"the pool {pool!r} is missing or has too few slots. Run `flowkit pools set {pool} {need} DESCRIPTION`."

"""The changes that any process may make. Each is one transaction, and wakes the scheduler."""

import json
import shutil
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

import msgspec

from flowkit.connections.inventory import remember_stored
from flowkit.dags.contract import (
    DEFAULT_POOL,
    TRIGGERED_KEY,
    DagSpec,
    Instance,
    Run,
    RunExists,
    RunState,
    RunType,
    TaskState,
    UnknownDag,
)
from flowkit.dags.json_keys import distinct
from flowkit.dags.rules import BROKEN, FINISHED
from flowkit.dags.store import log_files
from flowkit.dags.store.catalog import Catalog
from flowkit.dags.store.selection import belongs, matching, new_instance, with_relatives
from flowkit.dags.store.tables import (
    OF_INSTANCE,
    OF_RUN,
    RUN_TABLES,
    SCHEDULER,
    as_json,
    key_of,
    sealed,
    stamp,
    unsealed,
)
from flowkit.dags.timetable import Interval, Timetable, utc
from flowkit.expressions.nesting import encoded_within_limit
from flowkit.model.errors import StoreError

_LONGEST_RUN_ID = 250
_MOST_BACKFILL_RUNS = 100_000


def new_run(dag_id: str, run_type: RunType, date: datetime, interval: Interval, conf: dict[str, Any] | None) -> Run:
    if not isinstance(conf, dict | None):
        raise ValueError(f'A run\'s conf must be a JSON object, such as {{"key": "value"}}, and not {conf!r}.')
    if conf:
        _check_conf(conf)
        remember_stored()  # So that a password in it is recognised, and stored encrypted.
    return Run(
        dag_id=dag_id,
        run_id=f"{run_type}__{date.isoformat()}",
        run_type=run_type,
        logical_date=date,
        data_interval_start=interval.start,
        data_interval_end=interval.end,
        conf=conf or {},
    )


def _check_conf(conf: dict[str, Any]) -> None:
    """Refuse one that would lose a value as JSON."""
    json.loads(encoded_within_limit(lambda: as_json(conf), "The run's conf"), object_pairs_hook=distinct)
    for key, value in conf.items():
        try:
            json.dumps(msgspec.to_builtins(value, str_keys=True), allow_nan=False)
        except ValueError:
            raise ValueError(
                f"The run's conf has NaN or infinity in {key!r}, and JSON has no such number. Give text or null."
            ) from None


def manual_run(spec: DagSpec, logical_date: datetime | None, conf: dict[str, Any] | None = None) -> Run:
    date = utc(logical_date or datetime.now(UTC))
    return new_run(spec.dag_id, "manual", date, Timetable(spec.schedule).manual_interval(date), conf)


class DagStore(Catalog):
    """The record of all DAGs of a home folder. It is the `Services` that tasks use."""

    def trigger(
        self,
        dag_id: str,
        *,
        run_id: str | None = None,
        logical_date: datetime | None = None,
        conf: dict[str, Any] | None = None,
        reset: bool = False,
        by: Instance | None = None,
    ) -> Run:
        if run_id and (len(run_id) > _LONGEST_RUN_ID or not run_id.isprintable()):
            raise ValueError(f"A run id is printable text of up to {_LONGEST_RUN_ID} characters, unlike {run_id!r}.")
        if run_id and run_id.startswith(("scheduled__", "backfill__", "dataset_triggered__")):
            raise ValueError(f"Run ids that start as {run_id!r} does are kept for the scheduler. Pick another.")
        with self.transaction():
            if by and (earlier := self._triggered_by(by, dag_id)):
                return earlier
            spec = self.dag(dag_id).spec
            run = manual_run(spec, logical_date, conf)
            run.run_id = run_id or run.run_id
            existing = self.add_run(spec, run)
            if existing and not reset:
                raise RunExists(existing)
            if existing:
                run = existing
                run.conf = run.conf if conf is None else conf
                self._clear(spec, run, self.instances(dag_id, run.run_id))
            if by:
                self.save_xcom(by, TRIGGERED_KEY, as_json(run.run_id))
            self.announce(dag_id, run.run_id)
        return run

    def see_to(self, run: Run, waiter: Run) -> None:
        """If a command runs `waiter`, and no scheduler would start `run`, give that to the command too."""
        with self.transaction():
            owner = self.value(f"SELECT owner FROM dag_runs WHERE {OF_RUN}", waiter.dag_id, waiter.run_id)
            dag = self.dag(run.dag_id)
            if owner == SCHEDULER or (self.is_running() and not dag.is_paused):
                return
            if owner is None:
                raise ValueError(f"Nothing would run DAG {run.dag_id!r}. Use `flowkit dags test` to run both DAGs.")
            if not dag.is_active:
                raise UnknownDag(f"No file defines DAG {run.dag_id!r} now. See `flowkit dags list-import-errors`.")
            self.sql(
                f"UPDATE dag_runs SET owner = ? WHERE {OF_RUN} AND owner = ? AND state IN ('queued', 'running')",
                *(owner, run.dag_id, run.run_id, SCHEDULER),
            )
            self.announce(run.dag_id, run.run_id)

    def add_run(self, spec: DagSpec, run: Run) -> Run | None:
        """Store a run with its instances, or give the one that already has its id or date."""
        if existing := self.select(Run, f"dag_runs WHERE {OF_RUN}", run.dag_id, run.run_id) or self.runs(
            run.dag_id, [run.logical_date]
        ):
            return existing[0]
        dates = map(stamp, (run.logical_date, run.data_interval_start, run.data_interval_end))
        self.sql(
            "INSERT INTO dag_runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, ?, 0, NULL)",
            *(run.dag_id, run.run_id, run.run_type, *dates, sealed(as_json(run.conf)), run.state, SCHEDULER),
        )
        self.save_instances([new_instance(task, run) for task in spec.tasks if belongs(task, run)])
        return None

    def backfill(
        self,
        dag_id: str,
        start: datetime,
        end: datetime,
        *,
        conf: dict[str, Any] | None = None,
        rerun_failed: bool = False,
        reset: bool = False,
        mark_success: bool = False,
    ) -> list[Run]:
        """Queue a run for each tick from `start` to `end`, reusing those that exist. Pausing does not hold them."""
        if utc(start) > utc(end):
            raise ValueError(f"The backfill starts at {start}, after its end at {end}. Swap the two.")
        spec = self.dag(dag_id).spec
        runs: list[Run] = []
        for interval in Timetable(spec.schedule).between(start, end):
            runs.append(new_run(dag_id, "backfill", interval.start, interval, conf))
            if len(runs) > _MOST_BACKFILL_RUNS:
                raise ValueError(f"A backfill makes up to {_MOST_BACKFILL_RUNS:,} runs. Pick a shorter range.")
        with self.transaction():
            for run in runs:
                if existing := self.add_run(spec, run):
                    self._reuse(spec, existing, conf, rerun_failed, reset)
                run_id = (existing or run).run_id
                if mark_success:
                    self.mark_run(dag_id, run_id, RunState.SUCCESS)
                self.announce(dag_id, run_id)
            return self.runs(dag_id, [run.logical_date for run in runs])

    def clear(
        self,
        dag_id: str,
        *,
        run_id: str | None = None,
        start: datetime | None = None,
        end: datetime | None = None,
        task_ids: Collection[str] | None = None,
        task_regex: str | None = None,
        map_index: int | None = None,
        upstream: bool = False,
        downstream: bool = False,
        only_failed: bool = False,
        only_running: bool = False,
        dry_run: bool = False,
    ) -> list[Instance]:
        """Have instances run again, stopping any that run now. Gives them as they were."""
        chosen: list[Instance] = []
        with self.transaction():
            spec = self.dag(dag_id).spec
            named = matching(spec, task_regex or "")
            named &= named if task_ids is None else set(task_ids)
            wanted = with_relatives(spec, named, upstream=upstream, downstream=downstream)
            runs = [self.run(dag_id, run_id)] if run_id else self.list_runs(dag_id, start=start, end=end)[::-1]
            for run in runs:
                found = [
                    each
                    for each in self.instances(dag_id, run.run_id)
                    if each.task_id in wanted
                    and (map_index in (None, each.map_index) or each.task_id not in named)
                    and (not only_failed or each.state in BROKEN)
                    and (not only_running or each.state is TaskState.RUNNING)
                ]
                chosen += found
                if found and not dry_run:
                    self._clear(spec, run, found)
        return chosen

    def mark(
        self, dag_id: str, run_id: str, task_id: str, state: TaskState, *, map_index: int | None = None
    ) -> list[Instance]:
        """Set a task's state by hand. Success releases the descendants that its failure held back."""
        if state not in (TaskState.SUCCESS, TaskState.FAILED, TaskState.SKIPPED):
            raise ValueError(f"A task can be marked success, failed or skipped, and not {state}.")
        with self.transaction():
            spec, run, instances = self.dag(dag_id).spec, self.run(dag_id, run_id), self.instances(dag_id, run_id)
            marked = [each for each in instances if each.task_id == task_id and map_index in (None, each.map_index)]
            if not marked:
                raise LookupError(f"Run {run_id!r} of DAG {dag_id!r} has no such instance of task {task_id!r}.")
            for each in marked if spec.fail_stop else ():
                each.start_date = each.start_date or datetime.now(UTC)  # So that `_stopped` leaves it out.
            self._set(marked, TaskState(state))
            below = with_relatives(spec, [task_id], upstream=False, downstream=state != TaskState.FAILED)
            held = [each for each in instances if each.task_id in below and each.state is TaskState.UPSTREAM_FAILED]
            self._clear(spec, run, held + ([] if state == TaskState.FAILED else self._stopped(spec, run)))
        return marked

    def mark_run(self, dag_id: str, run_id: str, state: RunState) -> Run:
        """End a run by hand. Success marks every task; failure fails those under way and skips the rest."""
        if state not in (RunState.SUCCESS, RunState.FAILED):
            raise ValueError(f"A run can be marked success or failed, and not {state}.")
        with self.transaction():
            run, instances = self.run(dag_id, run_id), self.instances(dag_id, run_id)
            if state == RunState.SUCCESS:
                kept = TaskState.SUCCESS, TaskState.REMOVED
                self._set([each for each in instances if each.state not in kept], TaskState.SUCCESS)
            else:
                self._set([each for each in instances if each.state is TaskState.RUNNING], TaskState.FAILED)
                self._set([each for each in instances if each.state not in FINISHED], TaskState.SKIPPED)
            run.state, run.end_date = RunState(state), datetime.now(UTC)
            self.save_run(run)
            self.announce(dag_id, run_id)
        return run

    def set_paused(self, dag_id: str, paused: bool) -> None:
        with self.transaction():
            self.dag(dag_id)
            self.sql("UPDATE dags SET is_paused = ? WHERE dag_id = ?", paused, dag_id)
            self.announce(dag_id)

    def set_pool(self, name: str, slots: int, description: str = "") -> None:
        if not name or slots < -1:
            raise ValueError("A pool needs a name and a number of slots, or -1 for no limit.")
        with self.transaction():
            self.sql("REPLACE INTO dag_pools VALUES (?, ?, ?)", name, slots, description)
            self.announce("")

    def delete_pool(self, name: str) -> bool:
        if name == DEFAULT_POOL:
            raise ValueError(f"{DEFAULT_POOL} cannot be deleted. Set its slots instead.")
        with self.transaction():
            self.announce("")
            return bool(self.sql("DELETE FROM dag_pools WHERE name = ? RETURNING name", name))

    def delete_run(self, dag_id: str, run_id: str) -> None:
        with self.transaction():
            for table in RUN_TABLES:
                self.sql(f"DELETE FROM {table} WHERE {OF_RUN}", dag_id, run_id)
            self.announce(dag_id)
        log_files.remove(self.log_root, dag_id, run_id)

    def delete_dag(self, dag_id: str) -> None:
        """Forget a DAG's history. If a file still defines it, it stays, paused."""
        with self.transaction():
            self.set_paused(dag_id, True)
            for table in RUN_TABLES:
                self.sql(f"DELETE FROM {table} WHERE dag_id = ?", dag_id)
            self.sql("UPDATE dags SET latest = NULL WHERE dag_id = ?", dag_id)
            self.sql("DELETE FROM dags WHERE dag_id = ? AND path IS NULL", dag_id)
        log_files.remove(self.log_root, dag_id)

    def reset(self) -> None:
        """Forget all DAGs, runs, pools, logs and RunFlow tasks' stores. Variables and Connections stay."""
        if any(self.is_running(link.stem) for link in self.folder.glob("*.owner")):
            raise StoreError("DAGs are running in this home folder. Stop `flowkit serve` and any backfill first.")
        with self.transaction():
            for table in (*RUN_TABLES, "dags", "dag_files", "dag_definitions", "dag_datasets", "dag_pools"):
                self.sql(f"DELETE FROM {table}")
        for folder in self.log_root, self.folder.parent / "task-flows":
            shutil.rmtree(folder, ignore_errors=True)

    def _triggered_by(self, instance: Instance, dag_id: str) -> Run | None:
        stored = self.value(
            f"SELECT value FROM dag_xcoms WHERE {OF_INSTANCE} AND key = ?", *key_of(instance), TRIGGERED_KEY
        )
        # An interrupted backfill fails the runs that it was seeing to, so those are triggered anew.
        source = f"dag_runs WHERE {OF_RUN} AND state != 'failed'"
        return next(iter(self.select(Run, source, dag_id, json.loads(unsealed(stored)))), None) if stored else None

    def _reuse(self, spec: DagSpec, run: Run, conf: dict[str, Any] | None, rerun_failed: bool, reset: bool) -> None:
        instances = self.instances(run.dag_id, run.run_id)
        again = [each for each in instances if reset or (rerun_failed and each.state in BROKEN)]
        has_work = {task.task_id for task in spec.tasks} - {each.task_id for each in instances}
        if again or has_work or run.state != RunState.SUCCESS:
            run.conf = run.conf if conf is None else conf
            self._clear(spec, run, again)
            self.sql(f"UPDATE dag_runs SET run_type = 'backfill' WHERE {OF_RUN}", run.dag_id, run.run_id)

    def _clear(self, spec: DagSpec, run: Run, instances: list[Instance]) -> None:
        retries = {task.task_id: task.retries for task in spec.tasks}
        if any(each.state is TaskState.FAILED for each in instances):
            instances = instances + self._stopped(spec, run)
        for old in instances:
            self._cut_short(old, "Cleared while it ran.")
            self.delete_xcoms(old)
        self.save_instances(
            [
                Instance(
                    dag_id=old.dag_id,
                    run_id=old.run_id,
                    task_id=old.task_id,
                    map_index=old.map_index,
                    try_number=old.try_number,
                    max_tries=old.try_number + retries.get(old.task_id, 0),
                    clears=old.clears + 1,
                )
                for old in instances
            ]
        )
        if run.state != RunState.RUNNING:
            run.state, run.start_date, run.end_date = RunState.QUEUED, None, None
        self.save_run(run)
        self.announce(run.dag_id, run.run_id)

    def _stopped(self, spec: DagSpec, run: Run) -> list[Instance]:
        """Those that `fail_stop` skipped. Unless they come back with the failed task, the run succeeds without them."""
        instances = self.instances(run.dag_id, run.run_id) if spec.fail_stop else []
        return [each for each in instances if each.state is TaskState.SKIPPED and not each.start_date]

    def _set(self, instances: list[Instance], state: TaskState) -> None:
        for each in instances:
            self._cut_short(each, f"Marked {state} while it ran.")
            each.state, each.due, each.end_date = state, None, each.end_date or datetime.now(UTC)
        self.save_instances(instances)

    def _cut_short(self, instance: Instance, why: str) -> None:
        if instance.state is TaskState.RUNNING:
            instance.end_date = datetime.now(UTC)
            self.save_attempt(instance, TaskState.FAILED, why, {})

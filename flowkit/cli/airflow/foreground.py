"""The commands that run a DAG's code themselves, and wait for it."""

import contextlib
import os
import signal
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

import typer
from typer import Argument, Option

from flowkit.cli.airflow.arguments import (
    Conf,
    DagId,
    End,
    MapIndex,
    Start,
    Subdir,
    TaskId,
    Verbose,
    Yes,
    confirm,
    json_object,
    moment,
)
from flowkit.cli.airflow.lookup import check_task, current_dag, find_run, folder_of, stored
from flowkit.cli.airflow.plans import list_changes, tell_of_backfill
from flowkit.cli.airflow.printing import name_of
from flowkit.cli.logs import start_logging
from flowkit.cli.output import INVALID, CommandError, columns, command, complain, counted, say
from flowkit.dags import scheduler
from flowkit.dags.contract import UNMAPPED, Run, RunState, TaskState
from flowkit.dags.store import DagStore
from flowkit.dags.store.selection import omissions
from flowkit.model.errors import summary

OptionalRun = Annotated[str | None, Argument(metavar="DATE_OR_RUN_ID", help="By default, now.")]
_INTERRUPTED = 130


def test_dag(
    dag_id: DagId,
    date: Annotated[datetime | None, Argument(parser=moment, metavar="DATE", help="The logical date; now.")] = None,
    conf: Conf = None,
    subdir: Subdir = None,
    verbose: Verbose = False,
) -> None:
    """Make one manual run, paused or not, and see it to its end. Exits 1 if it fails or its date leaves no task."""
    values = json_object(conf, "--conf")
    with _running("warning") as store:
        run = scheduler.test_run(dag_id, date, values, folder=folder_of(subdir))
        rows = [[name_of(each), str(each.state)] for each in store.instances(dag_id, run.run_id)]
        left_out = omissions(store.dag(dag_id).spec, run)
        if left_out and not rows:
            raise CommandError(f"No task of DAG {dag_id!r} ran. {' '.join(left_out)} Give another date.")
        say(f"Run {run.run_id} of DAG {dag_id!r}: {run.state}.")
        for line in columns(rows):
            say(f"  {line}")
        for sentence in left_out if rows else ["The DAG has no tasks."]:
            complain(sentence)
        _explain_failures(store, run)
    raise typer.Exit(0 if run.state == RunState.SUCCESS else 1)


def backfill(
    dag_id: DagId,
    start: Start = None,
    end: End = None,
    conf: Conf = None,
    rerun_failed: Annotated[bool, Option("--rerun-failed-tasks", help="Run failed instances again.")] = False,
    reset: Annotated[bool, Option("--reset-dagruns", help="Clear the range first.")] = False,
    backwards: Annotated[bool, Option("--run-backwards", "-B", help="Newest first.")] = False,
    mark_success: Annotated[bool, Option("--mark-success", "-m", help="Mark as done; run nothing.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", "-n", help="List the logical dates; run nothing.")] = False,
    yes: Yes = False,
    subdir: Subdir = None,
    verbose: Annotated[bool, Option("--verbose", "-v", help="Print the logs of the tasks that run here.")] = False,
    task_regex: Annotated[str | None, Option("--task-regex", "-t", hidden=True)] = None,
    always_so: Annotated[
        bool, Option("--continue-on-failures", "--local", "--donot-pickle", "-l", "-x", hidden=True)
    ] = False,
) -> None:
    """Run each tick from the start date to the end date, reusing finished work. Exits 1 if a run fails."""
    values = json_object(conf, "--conf")
    if not (start := start or end) or not (end := end or start):
        raise CommandError("Give the dates, as in `-s 2024-01-01 -e 2024-01-31`.", INVALID)
    if task_regex:
        clear = command("tasks", "clear", dag_id, "-t", task_regex, "-s", start.isoformat(), "-e", end.isoformat())
        raise CommandError(f"A backfill takes whole runs. To repeat some tasks, {clear}, then backfill.", INVALID)
    with _running("info") as store:
        version = None
        if dry_run or (reset and not yes):
            current_dag(store, dag_id, subdir)
            plan = store.plan_backfill(
                dag_id, start, end, conf=values, rerun_failed=rerun_failed, reset=reset, mark_success=mark_success
            )
            if dry_run:
                for date in plan.dates:
                    say(date.isoformat())
                tell_of_backfill(plan)
                return
            if earlier := sum(not change.is_new for change in plan.changes):
                list_changes([plan])
                confirm(f"Clear {counted(earlier, 'run')} of DAG {dag_id!r}, and do all their tasks again?")
            version = plan.version
        runs = scheduler.backfill(
            dag_id,
            start,
            end,
            folder=folder_of(subdir),
            conf=values,
            rerun_failed=rerun_failed,
            reset=reset,
            mark_success=mark_success,
            backwards=backwards,
            echo=verbose,
            version=version,
            on_queued=tell_of_backfill,
        )
        for run in runs:
            _explain_failures(store, run)
    states = Counter(run.state for run in runs)
    if not runs:
        span = f"from {start.isoformat()} to {end.isoformat()}"
        say(f"DAG {dag_id!r} has no tick {span} whose interval has ended. A bare date is midnight UTC.")
    else:
        say(f"Backfilled {counted(len(runs), 'run')}: {', '.join(f'{n:,} {state}' for state, n in states.items())}.")
    if states[RunState.FAILED]:
        raise CommandError("Add --rerun-failed-tasks to try what failed again.")


def test_task(
    dag_id: DagId,
    task_id: TaskId,
    name: OptionalRun = None,
    params: Annotated[str | None, Option("--task-params", "-t", metavar="JSON", help="Added to its params.")] = None,
    variables: Annotated[str | None, Option("--env-vars", metavar="JSON", help="Added to its environment.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", "-n", help="Only render its templates.")] = False,
    map_index: MapIndex = UNMAPPED,
    subdir: Subdir = None,
    verbose: Verbose = False,
) -> None:
    """Run one attempt of a task in this process, ignoring dependencies and storing nothing. Exits 1 if it fails."""
    from flowkit.dags.execution import render_fields

    more_params = json_object(params, "--task-params") or {}
    os.environ.update({key: str(value) for key, value in (json_object(variables, "--env-vars") or {}).items()})
    with stored() as store:
        dag = scheduler.find_dag(dag_id, folder_of(subdir))
        check_task(dag.spec(), task_id)
        dag.get_task(task_id).params.update(more_params)
        run = find_run(store, dag_id, name) if name else None
        date = run.logical_date if run else moment(name) if name else None
        if dry_run:
            attempt = scheduler.trial_attempt(store, dag.spec(), task_id, date, map_index=map_index)
            try:
                fields = render_fields(dag, attempt, store)
            except Exception as error:
                raise CommandError(f"Task {task_id!r} cannot be rendered: {summary(error)}") from None
            for field, text in fields.items():
                for line in f"# property: {field}", *text.splitlines():
                    say(line)
            return
    result = scheduler.test_task(dag, task_id, date, map_index=map_index)
    if result.state in (TaskState.FAILED, TaskState.UP_FOR_RETRY):
        raise CommandError(f"Task {task_id!r} failed: {result.error}")
    say(f"Task {task_id!r}: {result.state}. Nothing was stored.")


def render(
    dag_id: DagId,
    task_id: TaskId,
    name: OptionalRun = None,
    map_index: MapIndex = UNMAPPED,
    subdir: Subdir = None,
    verbose: Verbose = False,
) -> None:
    """Print a task's templated fields as they are for that date."""
    test_task(dag_id, task_id, name, dry_run=True, map_index=map_index, subdir=subdir)


@contextlib.contextmanager
def _running(log_level: str) -> Iterator[DagStore]:
    """SIGTERM does what Ctrl-C does: tasks are stopped, and that is stored."""
    start_logging(log_level)
    before = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        with stored() as store:
            yield store
    except KeyboardInterrupt:
        raise CommandError("Interrupted. Finished tasks are recorded.", _INTERRUPTED) from None
    finally:
        signal.signal(signal.SIGTERM, before)


def _explain_failures(store: DagStore, run: Run) -> None:
    if run.state != RunState.FAILED:
        return
    last = {(each.task_id, each.map_index): each for each in store.attempts(run.dag_id, run.run_id)}
    for attempt in last.values():
        if attempt.state == TaskState.FAILED:
            index = [] if attempt.map_index == UNMAPPED else ["--map-index", str(attempt.map_index)]
            logs = command("tasks", "logs", run.dag_id, attempt.task_id, run.run_id, *index)
            complain(f"Task {attempt.task_id!r} failed: {attempt.error}\nSee {logs}.")

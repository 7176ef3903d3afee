"""A DAG whose runs are written straight into the store."""

from datetime import UTC, datetime, timedelta

from flowkit.dags.contract import DagSpec, Instance, ParamRule, ScheduleSpec, TaskSpec
from flowkit.dags.store import ParsedFile
from flowkit.dags.store.new_runs import new_run
from flowkit.dags.timetable import Interval

START = datetime(2024, 1, 1, tzinfo=UTC)
BIG = 12345678901234567890123


def define(store, *task_ids, tasks=None):
    """The tasks follow one another."""
    chain = [
        TaskSpec(task_id=name, operator="Python", upstream=list(task_ids[:index][-1:]), start_date=START)
        for index, name in enumerate(task_ids)
    ]
    spec = DagSpec(
        dag_id="sales",
        file="sales.py",
        schedule=ScheduleSpec(kind="cron", cron="0 0 * * *", start_date=START),
        tasks=tasks or chain,
        groups={task.group: None for task in tasks or () if task.group},
        params={"target": "production", "limit": BIG},
        param_rules={"target": ParamRule(description="Where to load", schema={"enum": ["staging", "production"]})},
    )
    store.save_files([ParsedFile("sales.py", [spec])])


def ran(store, day, state, conf=None, **states):
    """A scheduled run that took a minute, with each task in its state."""
    date, began = START + timedelta(days=day - 1), START + timedelta(days=day)
    run = new_run("sales", "scheduled", date, Interval(date, began), conf)
    run.state, run.start_date, run.end_date = state, began, began + timedelta(minutes=1)
    with store.transaction():
        store.add_run(store.dag("sales").spec, run)
        store.save_run(run)
        for task_id, each in states.items():
            attempt(store, run, task_id, 0, 1, state=each)
    return run


def attempt(store, run, task_id, start, end, *, state="success", queued=None, **more):
    """Its times are seconds into the run."""
    times = {"start_date": start, "end_date": end, "queued_at": start if queued is None else queued}
    more |= {name: run.start_date + timedelta(seconds=seconds) for name, seconds in times.items()}
    instance = Instance(dag_id="sales", run_id=run.run_id, task_id=task_id, state=state, **{"try_number": 1} | more)
    if instance.map_index >= 0:
        store.sql("DELETE FROM dag_instances WHERE run_id = ? AND task_id = ? AND map_index < 0", run.run_id, task_id)
    store.save_instances([instance])
    store.save_attempt(instance, state, None, {})
    return instance

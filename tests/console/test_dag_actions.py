"""An action on runs does what its preview showed."""

from datetime import UTC, datetime, timedelta

import pytest

from flowkit.dags import DAG, Param
from flowkit.dags.execution import xcom
from flowkit.dags.store import DagStore, ParsedFile
from tests.console import served
from tests.console.dag_history import BIG, attempt, define, ran

api = served.api
JANUARY = {"start": "2024-01-01", "end": "2024-01-02"}


@pytest.fixture
def store():
    with DagStore.open() as store:
        define(store, "fetch", "load")
        yield store


@pytest.fixture
def failed(store):
    return ran(store, 1, "failed", {"target": "staging"}, fetch="success", load="failed")


@pytest.fixture
def do(api):
    return lambda action, **body: api.post(f"/api/dags/sales/{action}", json=body).json()


def task_ids(tasks):
    return [each["task_id"] for each in tasks]


def test_a_backfill_replaces_a_runs_conf_only_with_one_that_is_given_and_says_so(do, store, failed):
    for empty in ({}, {"conf": {}}):
        assert do("backfill", **JANUARY, reset=True, **empty)["conf_replaced"] == 0
        assert store.run("sales", failed.run_id).conf == {"target": "staging"}
    assert do("backfill", **JANUARY, reset=True, conf={"target": "production"})["conf_replaced"] == 2
    assert store.run("sales", failed.run_id).conf == {"target": "production"}


def test_a_plain_backfill_leaves_finished_runs_alone(do, store):
    stopped = do("trigger", logical_date="2024-01-01")["run_id"]
    do("mark", run_id=stopped, state="failed")
    ran(store, 2, "success", fetch="success", load="success")
    define(store, "fetch", "load", "mail")
    before = store.list_runs("sales")
    assert do("backfill", **JANUARY)["untouched"] == 2
    assert store.list_runs("sales") == before
    again = do("backfill", **JANUARY, rerun_failed=True)
    assert (task_ids(again["to_run"]), task_ids(again["left_out"])) == (["fetch", "load"], ["mail"])


def test_a_backfill_stops_before_an_interval_that_has_not_ended(do, store):
    today = datetime.now(UTC).date()
    done = do("backfill", start=str(today - timedelta(days=1)), end="9000-01-01")
    assert done["unended"].startswith(str(today))
    assert [run.data_interval_end.date() for run in store.list_runs("sales")] == [today]
    assert "takes its place" in do("trigger", logical_date=str(today), dry_run=True)["cautions"][0]


@pytest.mark.parametrize("action", ["clear", "mark", "backfill", "trigger"])
def test_a_preview_changes_nothing_and_its_version_lasts_until_things_change(do, store, failed, action):
    run = {"run_id": failed.run_id}
    bodies = {"clear": run, "mark": run | {"state": "success"}, "backfill": JANUARY | {"reset": True}, "trigger": {}}
    shown = do(action, **bodies[action], dry_run=True)
    define(store, "fetch", "load", "mail")
    assert do(action, **bodies[action], version=shown["version"])["error"]["code"] == "conflict"
    shown = do(action, **bodies[action], dry_run=True)
    assert ("mail" in task_ids(shown["to_run"])) == (action != "mark")
    assert store.list_runs("sales") == [failed]
    assert do(action, **bodies[action], version=shown["version"])["to_run"] == shown["to_run"]
    assert store.list_runs("sales") != [failed]


def test_a_clear_is_refused_if_a_task_has_run_again_since_its_preview(do, store, failed):
    shown = do("clear", run_id=failed.run_id, dry_run=True)
    attempt(store, failed, "load", 5, 6, try_number=2)
    assert do("clear", run_id=failed.run_id, version=shown["version"])["error"]["code"] == "conflict"


@pytest.mark.parametrize("target", [{}, {"task_id": "load"}])
def test_a_mark_keeps_the_runs_times_and_runs_no_added_task_even_in_a_paused_dag(do, store, failed, target):
    store.set_paused("sales", True)
    define(store, "fetch", "load", "mail")
    assert do("mark", run_id=failed.run_id, state="success", **target)["to_run"] == []
    failed.state = "success"
    assert store.list_runs("sales") == [failed]


def test_a_mark_lists_what_it_releases(do, store):
    run = ran(store, 1, "failed", fetch="failed", load="upstream_failed")
    define(store, "fetch", "load", "mail")
    done = do("mark", run_id=run.run_id, task_id="fetch", state="success")
    assert (task_ids(done["instances"]), task_ids(done["left_out"])) == (["load"], ["mail"])
    assert store.run("sales", run.run_id).start_date == run.start_date


def test_a_clear_says_why_nothing_will_start(do, store, failed):
    store.set_paused("sales", True)
    assert "paused" in do("clear", run_id=failed.run_id, dry_run=True)["obstacle"]
    store.save_files([], ["sales.py"])
    assert "No file that loads" in do("clear", run_id=failed.run_id)["obstacle"]


def test_a_trigger_needs_a_date_with_tasks_and_a_conf_that_suits_the_params(do, api, store):
    assert "before the start_date" in do("trigger", logical_date="2023-12-31")["error"]["message"]
    params = {"rows": Param(type="integer", description="How many"), "token": Param("", maxLength=3)}
    store.save_files([ParsedFile("sales.py", [DAG("sales", schedule=None, params=params).spec()])])
    assert "'rows' has no default" in do("trigger")["error"]["message"]
    refusal = do("trigger", conf={"rows": "5", "token": "hunter22"})["error"]["message"]
    assert "not of type 'integer'" in refusal and "'token'" in refusal and "hunter22" not in refusal
    assert store.list_runs("sales") == []
    assert do("trigger", conf={"rows": 5, "rowz": 1})["cautions"] == [
        "The DAG has no param 'rowz'. Did you mean 'rows'?"
    ]
    shown = {"name": "rows", "default": None, "description": "How many", "schema": '{"type": "integer"}'}
    assert api.get("/api/dags/sales").json()["parameters"][0] == shown


def test_a_mapped_tasks_duration_leaves_out_the_wait_before_a_clear(api, store, failed):
    for index, span in enumerate([(0, 2), (1, 2), (240, 241)]):
        attempt(store, failed, "load", *span, map_index=index)
    assert api.get("/api/dags/sales/grid").json()["runs"][0]["cells"]["load"]["duration"] == 3


def test_xcoms_confs_and_logs_are_given_as_people_read_them(api, store):
    run = ran(store, 1, "success", {"id": BIG, "city": "Zürich", "password": "hunter22"})
    store.save_xcom(attempt(store, run, "load", 0, 1), "k", xcom.encode(["Zürich 🙂", BIG, "\\u00fc", "\u202e"]))
    log = store.log_path("sales", run.run_id, "load", -1, 1)
    log.parent.mkdir(parents=True)
    log.write_text("\x1b[1;31mred\x1b(B\x1b[m [0m\x1b[2K")
    task = {"run_id": run.run_id, "task_id": "load", "try_number": 1}
    shown = api.get("/api/dags/sales/task", params=task).json()["xcoms"][0]["value"]
    assert shown == rf'["Zürich 🙂", {BIG}, "\\u00fc", "\u202e"]'
    assert api.get("/api/dags/sales/log", params=task).json()["text"] == "red [0m"
    conf = api.get("/api/dags/sales/run", params=task).json()["conf_text"]
    assert conf.split() == ["{", '"id":', f"{BIG},", '"city":', '"Zürich",', '"password":', '"***"', "}"]


def test_the_last_run_is_the_one_that_started_last_and_every_run_can_be_listed(api, store, failed):
    for day in range(2, 14):
        ran(store, day, "success")
    failed.start_date = datetime.now(UTC)
    store.save_run(failed)
    assert api.get("/api/dags").json()["dags"][0]["last_run"]["run_id"] == failed.run_id
    assert len(api.get("/api/dags/sales/runs").json()["runs"]) == 13
    page = api.get("/api/dags/sales/runs?end=2024-01-03&limit=2").json()
    assert ([run["logical_date"][:10] for run in page["runs"]], page["more"]) == (["2024-01-03", "2024-01-02"], True)

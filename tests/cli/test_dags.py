import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

DAILY = """
from datetime import datetime
from pathlib import Path
from flowkit.dags import DAG, PythonOperator

def work(word, task, ds, params):
    print("working on", word, params.get("extra"))
    if task.task_id == "load" and Path(f"fail-{ds}").exists():
        raise ValueError("no good")
    with open("done", "a") as done:
        print(task.task_id, ds, file=done)

with DAG("daily", start_date=datetime(2024, 1, 1), schedule="0 0 * * *", catchup=True, default_args={"owner": "ann"}):
    first = PythonOperator(task_id="fetch", python_callable=work, op_args=["{{ ds }}"])
    second = PythonOperator(task_id="load", python_callable=work, op_args=["{{ ds }}"])
    first >> second
"""


@pytest.fixture(autouse=True)
def project():
    Path("flows").mkdir()
    Path("flows/daily.py").write_text(DAILY)


@pytest.fixture
def records(flowkit):
    return lambda *arguments: json.loads(flowkit(*arguments, "-o", "json").out)


@pytest.fixture
def answer(monkeypatch):
    return lambda text: monkeypatch.setattr(sys, "stdin", io.StringIO(text))


def done():
    return sorted(Path("done").read_text().splitlines())


def test_a_project_that_was_never_served_lists_its_dags_and_its_broken_files(flowkit, records):
    Path("flows/bad.py").write_text("from airflow import DAG\nprint('noise')\n1 / 0")
    file = str(Path("flows/daily.py").absolute())
    assert records("dags", "list") == [{"dag_id": "daily", "fileloc": file, "owners": ["ann"], "is_paused": "False"}]
    errors = flowkit("dags", "list-import-errors", "-o", "json")
    assert errors.status == 1
    assert "bad.py:3: ZeroDivisionError" in json.loads(errors.out)[0]["error"]
    assert records("dags", "pause", "daily") == [{"dag_id": "daily", "is_paused": "True"}]


def test_a_triggered_run_waits_with_its_conf_and_cannot_be_doubled(flowkit, records):
    [run] = records("dags", "trigger", "daily", "-e", "2024-02-03T01:00+01:00", "-r", "mine", "-c", '{"n": 1}')
    assert (run["dag_run_id"], run["logical_date"], run["state"]) == ("mine", "2024-02-03 00:00:00+00:00", "queued")
    assert flowkit("dags", "state", "daily", "2024-02-03").out == 'queued, {"n": 1}\n'
    assert flowkit("dags", "state", "daily", "2024-02-04").out == "None\n"
    assert flowkit("tasks", "state", "daily", "load", "mine").out == "None\n"
    assert flowkit("dags", "trigger", "daily", "-r", "mine").status == 1
    assert records("dags", "list-runs", "-d", "daily", "--state", "queued") == [
        {
            "dag_id": "daily",
            "run_id": "mine",
            "state": "queued",
            "execution_date": "2024-02-03T00:00:00+00:00",
            "start_date": "",
            "end_date": "",
        }
    ]


def test_a_failed_backfill_is_explained_then_cleared_and_finished(flowkit, records, answer):
    backfill = "dags", "backfill", "daily", "-s", "2024-01-01", "-e", "2024-01-02"
    Path("fail-2024-01-02").touch()
    failed = flowkit(*backfill)
    assert failed.status == 1
    assert "flowkit tasks logs daily load backfill__2024-01-02T00:00:00+00:00" in failed.err
    Path("fail-2024-01-02").unlink()

    answer("n\n")
    assert flowkit("tasks", "clear", "daily", "-f").status == 1
    assert flowkit("tasks", "state", "daily", "load", "2024-01-02").out == "failed\n"
    assert flowkit("tasks", "clear", "daily", "-f", "-y").out == "Cleared 1 task instance.\n"
    assert flowkit(*backfill).status == 0
    assert done() == ["fetch 2024-01-01", "fetch 2024-01-02", "load 2024-01-01", "load 2024-01-02"]
    assert "no good" in flowkit("tasks", "logs", "daily", "load", "2024-01-02").out
    assert "no good" not in flowkit("tasks", "logs", "daily", "load", "--try-number", "2").out


def test_a_clear_lists_a_task_added_since_and_a_backfill_says_what_it_leaves(flowkit, answer):
    backfill = "dags", "backfill", "daily", "-s", "2024-01-01"
    flowkit(*backfill)
    Path("flows/daily.py").write_text(DAILY + '    PythonOperator(task_id="mail", python_callable=work, op_args=[1])')
    assert "Leaving 1 finished run alone" in flowkit(*backfill).err
    answer("n\n")
    assert "mail  added since the run" in flowkit("tasks", "clear", "daily").err
    assert "have not ended" in flowkit("dags", "backfill", "daily", "-s", "9000-01-01").err
    assert done() == ["fetch 2024-01-01", "load 2024-01-01"]


def test_one_task_is_tried_or_rendered_without_a_record(flowkit, records):
    assert "['2024-03-01']" in flowkit("tasks", "render", "daily", "load", "2024-03-01").out
    tried = flowkit("tasks", "test", "daily", "load", "2024-03-01", "-t", '{"extra": 7}')
    assert (tried.status, done()) == (0, ["load 2024-03-01"])
    assert "working on 2024-03-01 7" in tried.out
    assert records("dags", "list-runs", "daily") == []


def test_tasks_and_coming_dates_are_listed(flowkit):
    assert flowkit("tasks", "list", "daily").out == "fetch\nload\n"
    dates = flowkit("dags", "next-execution", "daily", "-n", "2").out
    assert dates == "2024-01-01T00:00:00+00:00\n2024-01-02T00:00:00+00:00\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["dags", "trigger", "dayly"], 1, "Did you mean 'daily'?"),
        (["dags", "trigger", "daily", "-c", "{'a': 1}"], 2, "--conf is not JSON"),
        (["dags", "test", "daily", "01/02/2024"], 2, "is not a date"),
        (["dags", "backfill", "daily"], 2, "Give the dates"),
        (["pools", "delete", "none"], 1, "no pool"),
    ],
)
def test_bad_arguments_name_their_fix(flowkit, arguments, status, message):
    result = flowkit(*arguments)
    assert result.status == status
    assert message in result.err


def test_a_reset_asks_first_and_keeps_queues_and_secrets(flowkit, records, answer, orders):
    flowkit("run", "orders.py", "--drain")
    flowkit("variables", "set", "api_secret", "hunter22")
    flowkit("pools", "set", "db", "2", "the warehouse")
    flowkit("dags", "trigger", "daily")
    answer("")
    refused = flowkit("db", "reset")
    assert (refused.status, len(records("pools", "list"))) == (1, 2)
    assert "1 run of 1 DAG" in refused.err
    answer("y\n")
    assert flowkit("db", "reset").status == 0
    assert [pool["pool"] for pool in records("pools", "list")] == ["default_pool"]
    assert len(records("queue", "list")) == 2
    assert flowkit("variables", "get", "api_secret").out == "hunter22\n"


def test_a_reset_removes_the_stores_of_run_flow_tasks(flowkit):
    Path("flows/daily.py").write_text(
        "from flowkit import Flow\n"
        "from flowkit.dags import DAG, RunFlow\n"
        "from flowkit.processors import GenerateFlowFile\n"
        "with Flow('steps') as flow: GenerateFlowFile()['success'].drop()\n"
        "with DAG('daily', schedule=None): RunFlow(task_id='steps', flow=flow)\n"
    )
    assert flowkit("dags", "test", "daily").status == 0
    assert list(Path(".flowkit").rglob("store.db"))
    flowkit("db", "reset", "-y")
    assert not list(Path(".flowkit").rglob("store.db"))


def test_help_loads_nothing_for_dags():
    code = "import sys; from flowkit.cli import app; app(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "serve" in loaded
    assert "flowkit.dags" not in loaded


def test_a_test_run_that_its_date_leaves_empty_is_stored_as_in_airflow_and_fails_the_command(flowkit, records):
    ended = flowkit("dags", "test", "daily", "2023-12-31")
    assert (ended.status, "success" in ended.out) == (1, False)
    assert "before the start_date 2024-01-01T00:00:00+00:00" in ended.err
    assert flowkit("dags", "state", "daily", "2023-12-31").out.strip() == "success"
    assert records("tasks", "states-for-dag-run", "daily", "2023-12-31") == []
    assert "before the start_date" in flowkit("dags", "trigger", "daily", "-e", "2023-12-30").err


def test_a_test_run_names_the_tasks_that_its_date_leaves_out(flowkit):
    Path("flows/daily.py").write_text(DAILY.replace('"load", py', '"load", end_date=datetime(2024, 2, 1), py'))
    ended = flowkit("dags", "test", "daily", "2024-03-01")
    assert (ended.status, done()) == (0, ["fetch 2024-03-01"])
    assert "after the end_date 2024-02-01T00:00:00+00:00, which leaves out load." in ended.err

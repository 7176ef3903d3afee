import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from flowkit import Flow, FlowFile, Reject, processor, source, testing
from flowkit.dags import DAG, EmptyOperator, RunFlow, TriggerDag
from flowkit.dags.scheduler import backfill
from flowkit.dags.store import DagStore
from flowkit.processors import FetchFile, GenerateFlowFile, GetFile, ListFile, PutFile, UpdateAttribute


def files(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("lists", [False, True])
def test_one_flow_sees_each_runs_context_sources_included(dag, run, lists):
    with Flow("copy") as flow:
        start = ListFile("in/{{ ds }}", settle=0) >> FetchFile() if lists else GetFile("in/{{ ds }}", settle=0)
        start >> PutFile("out/{{ macros.ds_add(ds, 1) }}", filename="{{ params.kind }}-{{ filename }}")
    RunFlow(task_id="copy", flow=flow, params={"kind": "own"})
    for day in ("2024-03-01", "2024-03-02"):
        Path("in", day).mkdir(parents=True)
        Path("in", day, "a").write_text(day)
        run(dag, date=day)
    assert files("out") == {"2024-03-02/own-a": "2024-03-01", "2024-03-03/own-a": "2024-03-02"}


def test_a_function_builds_the_flow_and_flowfiles_name_their_run(dag, run):
    @source
    def days(state, *, day: str):
        yield FlowFile(day)

    def build(ds_nodash):
        with Flow("trace") as flow:
            name = "{{ attributes['dag.id'] }} {{ attributes['dag.task.id'] }} {{ attributes['dag.run.id'] }}"
            days(day="{{ ds }}") >> PutFile(f"out/{ds_nodash}", filename=name)
        return flow

    RunFlow(task_id="trace", flow=build)
    out = run(dag)
    assert files("out") == {f"20240229/example trace {out.record.run_id}": "2024-02-29"}


def test_a_flows_templates_have_the_date_filters(dag, run):
    with Flow("dated") as flow:
        GenerateFlowFile() >> PutFile("out/{{ data_interval_end | ds }}", filename="{{ logical_date | ts_nodash }}")
    RunFlow(task_id="dated", flow=flow)
    run(dag)
    assert list(files("out")) == ["2024-02-29/20240229T000000"]


def test_a_worker_process_sees_the_context_too(dag, run):
    with Flow("far") as flow:
        stamp = UpdateAttribute({"filename": "{{ ds }}-{{ dag_run.conf.n }}"}, workers=1)
        GenerateFlowFile() >> stamp >> PutFile("out")
    RunFlow(task_id="far", flow=flow)
    run(dag, {"n": 1})
    assert files("out") == {"2024-02-29-1": ""}


def test_the_authors_params_may_name_any_folder_and_conf_may_not(dag, run, tmp_path):
    with Flow("write") as write:
        GenerateFlowFile() >> PutFile("{{ params.folder }}/x", filename="a")
    with Flow("read") as read:
        GetFile("in/{{ params.part }}", settle=0) >> PutFile("out")
    Path("in/a").mkdir(parents=True)
    RunFlow(task_id="write", flow=write, params={"folder": str(tmp_path / "own")})
    RunFlow(task_id="read", flow=read, params={"part": "a"})
    assert set(run(dag).states.values()) == {"success"}
    assert set(run(dag, {"folder": str(tmp_path / "other"), "part": "../own"}).states.values()) == {"failed"}
    assert [path.name for path in tmp_path.glob("o*")] == ["own"]


def test_a_retry_retries_only_what_was_held_and_a_new_run_starts_afresh(dag, run):
    seen = []

    @processor(sink=True)
    def flaky(flowfile):
        seen.append(flowfile.text)
        if seen == ["0", "1"]:
            raise Reject("Not yet.")
        return flowfile

    with Flow("flaky") as flow:
        GenerateFlowFile("{{ index }}", count=3) >> flaky()
    RunFlow(task_id="flaky", flow=flow, retries=1)
    assert run(dag).states == {"flaky": "success"}
    assert seen == ["0", "1", "2", "1"]
    run(dag)
    assert seen[4:] == ["0", "1", "2"]


def test_a_clear_starts_afresh():
    Path("flows").mkdir()
    Path("flows/ticks.py").write_text(
        "from datetime import datetime\nfrom flowkit import Flow\nfrom flowkit.dags import DAG, RunFlow\n"
        "from flowkit.processors import GenerateFlowFile, PutFile\n"
        "with Flow('tick') as flow:\n    GenerateFlowFile() >> PutFile('out')\n"
        "with DAG('ticks', schedule='@daily', start_date=datetime(2024, 1, 1)):\n"
        "    RunFlow(task_id='tick', flow=flow)\n"
    )
    day = datetime(2024, 1, 5, tzinfo=UTC)
    backfill("ticks", day, day)
    backfill("ticks", day, day, reset=True)
    assert len(files("out")) == 2


def test_a_held_flowfile_fails_the_task_with_its_reason_and_a_command_that_shows_it(dag, run):
    with Flow("missing") as flow:
        GenerateFlowFile() >> FetchFile("absent.csv") >> PutFile("out")
    RunFlow(task_id="missing", flow=flow)
    out = run(dag)
    assert out.states == {"missing": "failed"}
    assert re.search(r"1 FlowFile is held.*absent\.csv", out.log)
    command = re.search(r"FLOWKIT_HOME=.*", out.log)[0].replace(" flowkit ", f" {sys.executable} -m flowkit ")
    assert "fetch_file" in subprocess.run(command, shell=True, capture_output=True, text=True).stdout


def test_a_timeout_stops_the_flow(dag, run):
    @processor(sink=True)
    def stuck(flowfile, context):
        context.stopping.wait()
        return flowfile

    with Flow("stuck") as flow:
        GenerateFlowFile() >> stuck()
    RunFlow(task_id="stuck", flow=flow, execution_timeout=timedelta(seconds=0.3))
    out = run(dag)
    assert out.states == {"stuck": "failed"}
    assert "execution_timeout" in out.log


def test_trigger_dag_starts_one_run_for_each_flowfile_though_its_trigger_runs_again(monkeypatch):
    with DAG("child") as child:
        EmptyOperator(task_id="work")
    trigger, made = DagStore.trigger, []

    def dies_after_the_first(self, *arguments, **options):
        made.append(trigger(self, *arguments, **options))
        if len(made) == 1:
            raise RuntimeError("The run is stored, and the session is lost.")

    monkeypatch.setattr(DagStore, "trigger", dies_after_the_first)
    with DagStore.open() as store:
        store.register(child.spec())
    inputs = [FlowFile(b"", {"filename": name}) for name in "ab"]
    out = testing.run(TriggerDag("child", conf={"file": "{{ filename }}", "n": 1}), inputs)
    assert [each.conf for each in made] == [{"file": "a", "n": 1}, {"file": "b", "n": 1}]
    assert {each.attributes["triggered.run.id"] for each in out["success"]} == {each.run_id for each in made}


def test_a_flowfile_whose_date_leaves_the_dag_no_task_fails():
    with DAG("child", schedule=None, start_date=datetime(2024, 1, 1)) as child:
        EmptyOperator(task_id="t")
    with DagStore.open() as store:
        store.register(child.spec())
        out = testing.run(TriggerDag("child", logical_date="2023-12-31"), [FlowFile(b"")])
        assert (len(out["failure"]), store.list_runs("child")) == (1, [])

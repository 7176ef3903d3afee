import asyncio
from pathlib import Path

import pytest

from flowkit.connections import Variable
from flowkit.dags.scheduler import Scheduler, backfill
from flowkit.store.place import StoreBusy


async def test_catch_up_runs_each_interval_once_in_order_and_a_clock_jump_brings_no_storm(project):
    project.write("""
        with DAG("d", schedule="@daily", start_date=START, catchup=True, max_active_runs=1):
            task(lambda ds: note(ds), task_id="t")()
        with DAG("latest", schedule="@daily", start_date=START):
            task(lambda: None, task_id="t")()
        with DAG("paused", schedule="@daily", start_date=START, is_paused_upon_creation=True):
            task(lambda: None, task_id="t")()
    """)
    async with project.serving():
        await project.until(lambda: project.runs().get(3) == "success")
        held = project.store.trigger("paused", logical_date=project.day(2, 5))
        project.jump(project.day(8))
        await project.until(lambda: project.runs().get(7) == project.runs("latest").get(7) == "success")
        assert project.notes == [f"2024-01-0{day}" for day in range(1, 8)]
        assert set(project.runs("latest")) == {3, 7}
        assert project.runs("paused") == {2: "queued"}
        project.store.set_paused("paused", False)
        assert await project.ended(held) == "success"
        with pytest.raises(StoreBusy, match="already scheduled"):
            await Scheduler("flows").__aenter__()


async def test_a_task_waits_for_its_past_and_mending_that_releases_it(project):
    project.write("""
        with DAG("d", schedule="@daily", start_date=START, catchup=True, max_active_runs=1):
            @task(depends_on_past=True)
            def t(ds):
                assert Path("mended").exists()
                note(ds)
            t()
    """)
    async with project.serving():
        await project.until(lambda: project.runs() == {1: "failed", 2: "running"})
        Path("mended").touch()
        project.store.clear("d", only_failed=True)
        await project.until(lambda: project.runs().get(3) == "success")
    assert project.notes == ["2024-01-01", "2024-01-02", "2024-01-03"]


async def test_retries_wait_marks_release_and_a_branch_is_remembered(project):
    project.write("""
        with DAG("d"):
            @task(retries=1, retry_delay=3600)
            def broken(ti):
                raise ValueError(f"try {ti.try_number}")
            ids = "chosen", "other", "after"
            chosen, other, after = (task(lambda ti: note(ti.task_id), task_id=id)() for id in ids)
            task.branch(lambda: "chosen", task_id="pick")() >> [chosen, other]
            broken() >> after
    """)
    async with project.serving():
        run = project.store.trigger("d")
        waiting = {"pick": "success", "chosen": "success", "other": "skipped", "broken": "up_for_retry", "after": None}
        await project.until(lambda: project.states(run) == waiting)
        assert project.store.instances("d", run.run_id)[1].due == project.day(4, 13)
        project.jump(project.day(4, 13))
        assert await project.ended(run) == "failed"
        assert project.states(run)["after"] == "upstream_failed"
        assert "try 2" in project.log(run, "broken", 2)
        attempts = [each for each in project.store.attempts("d", run.run_id) if each.task_id == "broken"]
        assert (attempts[1].start_date - attempts[0].end_date).total_seconds() == 3600
        project.store.clear("d", task_ids=["other"])
        project.store.mark("d", run.run_id, "broken", "success")
        assert await project.ended(run) == "success"
    assert project.notes == ["chosen", "after"]


async def test_a_pool_admits_by_priority_while_other_tasks_run_in_parallel(project):
    project.write("""
        with DAG("d"):
            for weight in (1, 3, 2):
                task(lambda ti: note(ti.task_id), task_id=f"w{weight}", pool="one", priority_weight=weight)()
            @task
            def meet(number):
                Path(f"here{number}").touch()
                for other in range(3):
                    until(f"here{other}")
            meet.expand(number=[0, 1, 2])
    """)
    async with project.serving():
        run = project.store.trigger("d")
        await project.until(lambda: project.states(run).get("meet[2]") == "success")
        assert project.states(run)["w3"] == "scheduled"
        project.store.set_pool("one", 1)
        assert await project.ended(run) == "success"
    assert project.notes == ["w3", "w2", "w1"]


async def test_clearing_stops_a_running_task_and_a_run_times_out(project):
    project.write("""
        with DAG("d", dagrun_timeout=timedelta(hours=1), on_failure_callback=lambda context: note(context["reason"])):
            @task
            def t(ti):
                try:
                    note(f"start {ti.try_number}")
                    until("never")
                finally:
                    note(f"stop {ti.try_number}")
            t()
    """)
    async with project.serving():
        run = project.store.trigger("d")
        await project.until(lambda: project.notes)
        project.store.clear("d")
        await project.until(lambda: "start 2" in project.notes)
        assert project.notes == ["start 1", "stop 1", "start 2"]
        project.jump(project.day(5))
        await project.until(lambda: {"stop 2", "timed_out"} <= set(project.notes))
    assert (await project.ended(run), project.states(run)) == ("failed", {"t": "skipped"})


async def test_a_dag_runs_once_all_its_datasets_are_updated(project):
    project.write("""
        for name in "ab":
            with DAG(name):
                task(lambda: None, task_id="t", outlets=[Dataset(name)])()
        with DAG("d", schedule=[Dataset("a"), Dataset("b")], start_date=START):
            task(lambda run_id: note(run_id), task_id="t")()
    """)
    async with project.serving():
        await project.ended(project.store.trigger("a"))
        assert project.runs() == {}
        project.store.trigger("b")
        await project.until(lambda: project.runs() == {4: "success"})
    assert project.notes == ["dataset_triggered__2024-01-04T12:00:00+00:00"]


async def test_an_edit_reaches_a_running_run_and_imports_no_other_file(project):
    source = """
        import helpers
        with DAG("d"):
            task(lambda: until("go"), task_id="first")() >> task(lambda: helpers.NAME, task_id=helpers.NAME)()
    """
    project.write(source)
    project.write("note('imported')\ndag = DAG('other')", "other.py")
    (helpers := Path("flows/helpers.py")).write_text("NAME = 'old'")
    async with project.serving():
        assert str(helpers.absolute()) in project.scheduler.sources()
        run = project.store.trigger("d")
        await project.until(lambda: project.states(run)["first"] == "running")
        helpers.write_text("NAME = 'new'")
        await project.edited(helpers)
        Path("go").touch()
        assert await project.ended(run) == "success"
    assert project.states(run) == {"first": "success", "old": "removed", "new": "success"}
    assert [row.value for row in project.store.xcoms(run, "d", None, None)] == ['"new"']
    assert project.notes == ["imported"]


async def test_a_bad_file_is_an_error_of_its_own_until_it_is_mended(project):
    project.write("dag = DAG('d')")
    twin = project.write("dag = DAG('d')", "twin.py")
    project.write("until('never')", "hangs.py")
    project.write("os._exit(3)", "crashes.py")
    project.write("from flowkit.dags import Variable\ndag = DAG(Variable.get('name'))", "needs.py")
    async with project.serving(import_timeout=1.5):
        errors = {Path(path).stem: str(found[0]) for path, found in project.store.import_errors().items()}
        assert errors.keys() == {"twin", "hangs", "crashes", "needs"}
        assert "took over" in errors["hangs"] and "exit status 3" in errors["crashes"]
        twin.unlink()
        await project.edited(twin)
        Variable.set("name", "late")
        project.store.wake()
        await project.until(lambda: len(project.store.import_errors()) == 2)
    assert [each.spec.dag_id for each in project.store.dags()] == ["d", "late"]


async def test_a_backfill_is_handed_to_the_running_scheduler_even_if_the_dag_is_paused(project):
    project.write("""
        with DAG("d", schedule="@daily", start_date=START, is_paused_upon_creation=True):
            task(lambda: None, task_id="t")()
    """)
    async with project.serving():
        runs = await asyncio.to_thread(backfill, "d", project.day(1), project.day(2))
    assert [(run.state, run.end_date) for run in runs] == [("success", project.day(4, 12))] * 2


async def test_a_clock_that_is_set_back_repeats_no_run_and_stalls_no_manual_one(project):
    project.write("""
        with DAG("d", schedule="@daily", start_date=START, catchup=True):
            task(lambda ds: note(ds), task_id="t")()
    """)
    async with project.serving():
        await project.until(lambda: list(project.runs().values()) == ["success"] * 3)
        project.clock._now = project.day(2, 12).timestamp()
        assert await project.ended(project.store.trigger("d", logical_date=project.day(1, 5))) == "success"
        project.jump(project.day(5))
        await project.until(lambda: project.runs().get(4) == "success")
    assert sorted(project.notes) == [f"2024-01-0{day}" for day in (1, 1, 2, 3, 4)]


async def test_an_airflow_3_dag_with_a_history_of_intervals_goes_on_with_the_next_date(project, monkeypatch):
    project.write("""
        from airflow.sdk import DAG
        with DAG("d", schedule="@daily", start_date=START, is_paused_upon_creation=False):
            task(lambda ds, data_interval_end: note(f"{ds} {data_interval_end.day}"), task_id="t")()
    """)
    with monkeypatch.context() as patch:
        patch.setenv("AIRFLOW__SCHEDULER__CREATE_CRON_DATA_INTERVALS", "True")
        async with project.serving():
            await project.until(lambda: project.runs() == {3: "success"})
    async with project.serving():
        await project.until(lambda: project.runs().get(4) == "success")
        project.jump(project.day(5))
        await project.until(lambda: project.runs().get(5) == "success")
    assert project.notes == ["2024-01-03 4", "2024-01-04 4", "2024-01-05 5"]


async def test_a_conf_loses_no_value(project):
    project.write("""
        from flowkit.dags import TriggerDagRunOperator
        with DAG("d", schedule=None):
            task(lambda dag_run: note(dag_run.conf), task_id="t")()
        with DAG("caller", schedule=None):
            TriggerDagRunOperator(task_id="t", trigger_dag_id="d", conf={"k": {1: "a", "1": "b"}})
    """)
    conf = {"x": [1.5, None, "NaN", "é"]}
    async with project.serving():
        assert await project.ended(run := project.store.trigger("d", conf=conf)) == "success"
        assert project.notes == [str(conf)] == [str(project.store.run("d", run.run_id).conf)]
        for number in ("nan", "-inf"):
            with pytest.raises(ValueError, match="NaN or infinity in 'x'"):
                project.store.trigger("d", conf={"x": [{"y": float(number)}]})
        with pytest.raises(ValueError, match="both '1' as text"):
            project.store.trigger("d", conf={"k": {1: "a", "1": "b"}})
        assert await project.ended(run := project.store.trigger("caller")) == "failed"
        assert "both '1' as text" in project.log(run, "t")


async def test_a_limit_for_each_run_does_not_hold_up_another_run(project):
    project.write("""
        with DAG("d", schedule=None):
            @task(max_active_tis_per_dagrun=1)
            def t(item, ds):
                note(ds)
                until("go")
            t.expand(item=[1, 2, 3])
    """)
    async with project.serving():
        runs = [project.store.trigger("d", logical_date=project.day(day)) for day in (1, 2)]
        await project.until(lambda: len(set(project.notes)) == 2)
        for run in runs:
            assert sorted(project.states(run).values()) == ["running", "scheduled", "scheduled"]
        Path("go").touch()
        assert [await project.ended(run) for run in runs] == ["success", "success"]
        assert project.store.import_errors(include_warnings=True) == {}


@pytest.mark.parametrize(("setting", "mend"), [("fail_stop", "clear"), ("fail_fast", "mark")])
async def test_fail_stop_ends_the_other_tasks_and_mending_brings_them_back(project, setting, mend):
    project.write(f"""
        with DAG("d", schedule=None, max_active_tasks=2, {setting}=True):
            @task(priority_weight=9)
            def broken():
                until("started")
                assert Path("mended").exists()
            @task(priority_weight=9, retries=3)
            def slow():
                Path("started").touch()
                until("mended")
            broken() >> task(lambda: note("after"), task_id="after")()
            slow(), task(lambda: note("waiting"), task_id="waiting")()
    """)
    async with project.serving():
        run = project.store.trigger("d")
        assert await project.ended(run) == "failed"
        assert project.states(run) == {"broken": "failed", "slow": "failed", "after": "skipped", "waiting": "skipped"}
        assert project.notes == []
        Path("mended").touch()
        with project.store.transaction():
            if mend == "clear":
                project.store.clear("d", only_failed=True)
            else:
                for task_id in ("broken", "slow"):
                    project.store.mark("d", run.run_id, task_id, "success")
        assert await project.ended(run) == "success"
    assert sorted(project.notes) == ["after", "waiting"]

import asyncio
from datetime import timedelta

import pytest

from flowkit.model.errors import StoreError


async def test_old_runs_go_with_their_logs_but_not_those_that_later_runs_need(project):
    project.write("""
        with DAG("d", schedule="@daily", start_date=START, end_date=datetime(2024, 1, 6), catchup=True):
            @task
            def t(ds):
                print(ds)
                assert ds < "2024-01-05"
            t()
    """)
    project.jump(project.day(8))
    async with project.serving():
        ahead = project.store.backfill("d", project.day(20), project.day(20), mark_success=True).changes[0].run
        ahead.end_date = project.day(8)
        project.store.save_run(ahead)
        await project.until(lambda: [*project.runs().values()].count("failed") == 2 and project.runs()[1] == "success")
        await project.until(lambda: "running" not in project.runs().values())
        project.jump(project.day(8) + timedelta(days=365))
        await asyncio.sleep(0.02)
        assert len(project.runs()) == 7
        project.jump(project.day(8) + timedelta(days=401))
        await project.until(lambda: len(project.runs()) < 7)
    # One that catch-up has yet to reach, the last, and the last success.
    assert project.runs() == {20: "success", 6: "failed", 4: "success"}
    assert len(list(project.store.log_folder("d").iterdir())) == 2


async def test_a_bad_age_is_refused(project, monkeypatch):
    monkeypatch.setenv("FLOWKIT_KEEP_RUNS_DAYS", "-1")
    with pytest.raises(StoreError, match="FLOWKIT_KEEP_RUNS_DAYS cannot be '-1'"):
        async with project.serving():
            pass


async def test_an_age_under_a_day_is_kept_to(project, monkeypatch):
    monkeypatch.setenv("FLOWKIT_KEEP_RUNS_DAYS", "0.25")
    project.write("""
        with DAG("d", schedule="@daily", start_date=START, catchup=True):
            task(lambda: None, task_id="t")()
    """)
    async with project.serving():
        await project.until(lambda: [*project.runs().values()] == ["success"] * 3)
        project.jump(project.day(4, 14))
        await asyncio.sleep(0.02)
        assert len(project.runs()) == 3
        project.jump(project.day(4, 20))
        await project.until(lambda: project.runs() == {3: "success"})

"""Clears, marks and backfills of runs that have a history, carried out by a real scheduler."""

from pathlib import Path

import pytest


async def test_a_task_added_since_runs_only_if_it_is_chosen_or_needed(project):
    source = """
        with DAG("d", schedule=None):
            def add(name):
                return task(lambda ti: note(ti.task_id) or Path("mended").read_text(), task_id=name)()
            load = add("load")
    """
    project.write(source)
    async with project.serving():
        run = project.store.trigger("d")
        assert await project.ended(run) == "failed"
        await project.edited(project.write(source + '        load >> add("mail")'))
        project.store.clear("d", only_failed=True)
        assert await project.ended(run) == "failed"

        Path("mended").touch()
        await project.edited(project.write(source + '        add("prepare") >> load >> add("mail")'))
        (change,) = project.store.clear("d", only_failed=True).changes
        assert [each.task_id for each in change.to_run] == ["load", "prepare"]
        assert await project.ended(run) == "success"
        assert project.notes == ["load", "load", "prepare", "load"]

        project.store.clear("d", task_ids=["mail"])
        assert await project.ended(run) == "success"
    assert project.notes[4:] == ["mail"]


@pytest.mark.parametrize("stop", ["mark", "timeout"])
async def test_repeating_what_failed_runs_what_a_stop_skipped_and_nothing_that_was_skipped_on_purpose(project, stop):
    project.write("""
        with DAG("d", schedule=None, dagrun_timeout=timedelta(minutes=1)):
            @task(retries=1, retry_delay=3600)
            def flaky():
                Path("mended").read_text()
                note("flaky")
            slow = task(lambda: until("mended") or note("slow"), task_id="slow")()
            after, other, no = (task(lambda ti: note(ti.task_id), task_id=id)() for id in ("after", "other", "no"))
            task.branch(lambda: None, task_id="pick")() >> other
            slow >> [after, no]
            flaky()
    """)
    async with project.serving():
        run = project.store.trigger("d")
        waiting = {"slow": "running", "flaky": "up_for_retry", "other": "skipped"}
        await project.until(lambda: waiting.items() <= project.states(run).items())
        if stop == "mark":
            with project.store.transaction():
                project.store.apply(project.store.plan_mark_run("d", run.run_id, "failed"))
        else:
            project.jump(project.day(4, 12).replace(minute=2))
        assert await project.ended(run) == "failed"
        project.store.mark("d", run.run_id, "no", "skipped")
        assert project.store.run("d", run.run_id).state == "failed"
        Path("mended").touch()
        (change,) = project.store.clear("d", only_failed=True).changes
        assert {each.task_id for each in change.to_run} == {"slow", "flaky", "after"}
        assert await project.ended(run) == "success"
    assert set(project.notes) == {"after", "flaky", "slow"}

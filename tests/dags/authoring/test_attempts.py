import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from email import message_from_bytes, policy
from zoneinfo import ZoneInfo

import pendulum
import pytest
from aiosmtpd.controller import Controller

from flowkit.connections import remember_secret
from flowkit.dags import (
    DAG,
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    BaseOperator,
    PythonOperator,
    get_current_context,
)
from flowkit.dags.contract import RunState
from flowkit.dags.execution import run_dag_callbacks


def one(function, **settings):
    with DAG("d") as dag:
        PythonOperator(task_id="t", python_callable=function, **settings)
    return dag


def raising(error):
    def function():
        raise error

    return function


@pytest.mark.parametrize(
    ("error", "try_number", "state", "called"),
    [
        (ValueError(), 1, "up_for_retry", ["retry"]),
        (ValueError(), 2, "failed", ["failure"]),
        (SystemExit(3), 2, "failed", ["failure"]),
        (SystemExit(0), 1, "success", ["success"]),
        (AirflowFailException(), 1, "failed", ["failure"]),
        (AirflowSensorTimeout(), 1, "failed", ["failure"]),
        (AirflowSkipException(), 1, "skipped", ["skipped"]),
        (AirflowRescheduleException(5), 1, "up_for_reschedule", []),
    ],
)
def test_what_a_task_raises_decides_its_state_and_callback(worker, error, try_number, state, called):
    calls = []
    kinds = ("retry", "failure", "success", "skipped")
    callbacks = {f"on_{kind}_callback": lambda context, kind=kind: calls.append(kind) for kind in kinds}
    result = worker.attempt(one(raising(error), retries=1, **callbacks), "t", try_number=try_number)
    assert (result.state, calls) == (state, called)


def test_a_callbacks_error_changes_no_state(worker, caplog):
    assert worker.attempt(one(lambda: 1, on_success_callback=lambda context: 1 / 0), "t").state == "success"
    assert "ZeroDivisionError" in caplog.text


def test_a_verdict_fails_the_attempt_without_running_it(worker):
    seen = []
    dag = one(lambda: seen.append("ran"), on_failure_callback=lambda context: seen.append(str(context["exception"])))
    assert worker.attempt(dag, "t", verdict="Its worker died.").state == "failed"
    assert seen == ["Its worker died."]


def test_backoff_doubles_up_to_its_cap(worker):
    dag = one(raising(OSError()), retries=9, retry_delay=10, retry_exponential_backoff=True, max_retry_delay=100)
    waits = [worker.attempt(dag, "t", try_number=number).wait for number in (1, 3, 9)]
    assert 10 <= waits[0] < 20 and 40 <= waits[1] < 80 and waits[2] == 100


@pytest.mark.parametrize("in_thread", [False, True])
def test_a_timeout_passes_except_exception_and_calls_on_kill(worker, in_thread):
    killed = []

    class Stubborn(BaseOperator):
        def execute(self, context):
            while True:
                with pytest.raises(ZeroDivisionError):
                    time.sleep(0.005)
                    raise ZeroDivisionError

        def on_kill(self):
            killed.append(True)

    with DAG("d") as dag, ThreadPoolExecutor() as pool:
        Stubborn(task_id="t", execution_timeout=timedelta(seconds=0.02), retries=1)
        result = pool.submit(worker.attempt, dag, "t").result() if in_thread else worker.attempt(dag, "t")
    assert (result.state, killed) == ("up_for_retry", [True])


def test_a_callable_gets_what_it_names_and_op_kwargs_win(worker):
    seen = []

    def named(first, ds, run_id, other="default"):
        seen.append((first, ds, run_id, other))

    worker.finish(one(named, op_args=["{{ ds_nodash }}"], op_kwargs={"run_id": "mine", "unused": 1}))
    worker.finish(one(lambda **context: seen.append(context["templates_dict"]), templates_dict={"d": "{{ ds }}"}))
    assert seen == [("20240229", "2024-02-29", "mine", "default"), {"d": "2024-02-29"}]


def test_the_context_is_there_in_a_tasks_threads_and_coroutines(worker):
    async def function():
        with ThreadPoolExecutor() as pool:
            return pool.submit(get_current_context).result()["ds"]

    assert worker.attempt(one(function), "t").xcoms == {"return_value": '"2024-02-29"'}
    with pytest.raises(Exception, match="only inside a running task"):
        get_current_context()


def test_one_attempt_leaves_nothing_on_the_operator_for_the_next(worker):
    def function(seen, params, dag_run):
        for each in (seen, params["xs"], dag_run.conf["ys"]):
            each.append(1)
        return len(seen) + len(params["xs"]) + len(dag_run.conf["ys"])

    dag = one(function, op_args=[[]], params={"xs": []})
    run = worker.run(dag, {"ys": []})
    assert [worker.attempt(dag, "t", run=run).xcoms["return_value"] for _ in range(2)] == ["3", "3"]


@dataclass(frozen=True)
class Point:
    x: int
    tags: tuple


@pytest.mark.parametrize(
    "value",
    [
        {"a": [(1, {2}), Decimal("1.10"), b"\xff", date(2024, 1, 1), timedelta(hours=1)]},
        datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
        datetime(2024, 1, 1),
        pendulum.datetime(2024, 1, 1, tz="Asia/Tokyo"),
        Point(1, ("a",)),
        {"__type__": "decimal", "__value__": "1"},
        "{{ ds }}",
    ],
    ids=str,
)
def test_an_xcom_comes_back_as_it_was_pushed(worker, value):
    seen = []
    with DAG("d") as dag:
        source = PythonOperator(task_id="a", python_callable=lambda: value)
        PythonOperator(task_id="b", python_callable=seen.append, op_args=[source.output])
    worker.finish(dag)
    assert repr(seen) == repr([value])


def test_a_value_that_is_no_data_fails_the_task(worker):
    assert "cannot hold a module" in worker.attempt(one(lambda: sys), "t").error


def test_xcom_pull_picks_by_task_and_key(worker):
    seen = []

    def read(ti):
        seen.extend(
            [
                ti.xcom_pull("a"),
                ti.xcom_pull(key="k"),
                ti.xcom_pull(["b", "a", "c"]),
                ti.xcom_pull("b", key="k", default=0),
            ]
        )

    with DAG("d") as dag:
        a = PythonOperator(task_id="a", python_callable=lambda ti: ti.xcom_push("k", "named") or "A")
        (
            a
            >> PythonOperator(task_id="b", python_callable=lambda: "B")
            >> PythonOperator(task_id="c", python_callable=read)
        )
    worker.finish(dag)
    assert seen == ["A", "named", ["B", "A"], 0]


def test_an_attempt_sees_its_own_pushes_and_not_those_of_the_last(worker):
    def function(ti):
        before = ti.xcom_pull("t", key="mark")
        ti.xcom_push("mark", ti.try_number)
        return [before, ti.xcom_pull("t", key="mark")]

    dag = one(function)
    assert [worker.attempt(dag, "t", try_number=n).xcoms["return_value"] for n in (1, 2)] == ["[null, 1]", "[null, 2]"]


def test_secrets_are_hidden_in_errors_and_rendered_fields(worker):
    remember_secret("hunter2secret")
    result = worker.attempt(one(int, op_args=["hunter2secret"]), "t")
    assert "***" in result.error and result.rendered == {"op_args": "['***']"}


def test_a_dags_callback_gets_the_run_and_the_reason(worker):
    seen = []
    dag = DAG(
        "d",
        on_failure_callback=lambda context: seen.append((context["ds"], context["reason"], len(dict(context)) > 30)),
    )
    run = worker.run(dag)
    run.state = RunState.FAILED
    run_dag_callbacks(dag, run, worker, "task_failure")
    assert seen == [("2024-02-29", "task_failure", True)]


@pytest.mark.parametrize("by_connection", [True, False])
def test_retries_and_failures_send_mail_in_which_the_error_stays_text(
    worker, monkeypatch, unused_tcp_port, by_connection
):
    received = []

    class Inbox:
        async def handle_DATA(self, server, session, envelope):
            received.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
            return "250 OK"

    if by_connection:
        monkeypatch.setenv("FLOWKIT_CONN_SMTP_DEFAULT", f"smtp://127.0.0.1:{unused_tcp_port}")
    else:
        monkeypatch.setenv("AIRFLOW__SMTP__SMTP_HOST", "127.0.0.1")
        monkeypatch.setenv("AIRFLOW__SMTP__SMTP_PORT", str(unused_tcp_port))
    server = Controller(Inbox(), hostname="127.0.0.1", port=unused_tcp_port)
    server.start()
    try:
        dag = one(raising(ValueError("<b>bad")), retries=1, email="a@example.com; b@example.com")
        for number in (1, 2):
            worker.attempt(dag, "t", try_number=number)
    finally:
        server.stop()
    assert [mail["Subject"].rpartition(" ")[2] for _, mail in received] == ["[up_for_retry]>", "[failed]>"]
    recipients, mail = received[1]
    assert recipients == ["a@example.com", "b@example.com"]
    assert "Try 2 out of 2" in mail.get_content() and "&lt;b&gt;bad" in mail.get_content()


def test_with_no_mail_server_the_failed_send_shows_in_the_log(worker, caplog):
    assert worker.attempt(one(raising(OSError()), email="a@example.com"), "t").state == "failed"
    assert "no Connection 'smtp_default'" in caplog.text


def test_an_xcom_past_the_size_limit_fails_its_task(worker):
    with DAG("d") as dag:
        PythonOperator(task_id="t", python_callable=lambda: "x" * 64 * 1024**2, show_return_value_in_logs=False)
    result = worker.attempt(dag, "t")
    assert (result.state, result.xcoms) == ("failed", {})
    assert "over 64 MB" in result.error


def test_a_value_under_a_secrets_name_is_hidden_in_the_rendered_fields(worker):
    with DAG("d") as dag:
        login = {"user": "ann", "DB_PASSWORD": "hunter22"}
        PythonOperator(task_id="t", python_callable=lambda login: len(login["DB_PASSWORD"]), op_args=[login])
    result = worker.attempt(dag, "t")
    assert result.rendered == {"op_args": "[{'user': 'ann', 'DB_PASSWORD': '***'}]"}
    assert result.xcoms == {"return_value": "8"}


def test_a_secret_among_a_dags_params_is_not_stored_with_its_description():
    remember_secret("hunter22")
    assert DAG("d", params={"login": "ann:hunter22"}).spec().params == {"login": "ann:***"}


def test_xcom_keys_become_text_unless_that_loses_a_value(worker):
    assert worker.attempt(one(lambda: {1: "a"}), "t").xcoms == {"return_value": '{"1": "a"}'}
    assert "both '1' as text" in worker.attempt(one(lambda: [{1: "a", "1": "b"}]), "t").error

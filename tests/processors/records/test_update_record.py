from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from flowkit import FlowError, FlowFile
from flowkit.processors import UpdateRecord
from flowkit.records import CSV
from flowkit.testing import run

ORDERS = "id,country,qty,price,unit name\n007,de,2,2.50,kg\n008,,3,1.10,g\n"


def updated(fields, content=ORDERS, name="orders.csv", **properties):
    return run(UpdateRecord(fields, **properties), [FlowFile(content, {"filename": name, "shop": "north"})])


@pytest.mark.parametrize("copies", [1, 3000])
def test_fields_are_set_and_added_and_the_others_pass_as_they_are(copies):
    header, rows = ORDERS.split("\n", 1)
    out = updated({"country": "{{ country | upper }}", "was": "{{ country }}"}, f"{header}\n{rows * copies}")
    assert out["success"][0].text == f"{header},was\n" + "007,DE,2,2.50,kg,de\n008,,3,1.10,g,\n" * copies


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("{{ qty * 2 }}", [4, 6]),
        ("{{ qty > 2 }}", [False, True]),
        ("{{ qty | string }}", ["2", "3"]),
        ("{{ id }}", ["007", "008"]),
        ("{{ qty }}{{ qty }}", ["22", "33"]),
        ("{{ price }} EUR", ["2.50 EUR", "1.10 EUR"]),
        ("{{ [qty, 1] | map('string') }}", [["2", "1"], ["3", "1"]]),
        ("{{ record['unit name'] }}", ["kg", "g"]),
        ("{{ attributes.shop ~ qty }}", ["north2", "north3"]),
        ("{{ country | upper | default('?') }}", ["DE", "?"]),
        ("{{ country + 'x' }}", ["dex", None]),
        ("{{ country | replace('d', 's') }}", ["se", None]),
        ("{{ country is none }}", [False, True]),
        ("{{ absent | default(0) }}", [0, 0]),
        ("{% if qty > 2 %}many{% else %}few{% endif %}", ["few", "many"]),
        ("{{ 1 + 1 }}", [2, 2]),
        ("{{ none }}", [None, None]),
        ("5", ["5", "5"]),
        (5, [5, 5]),
    ],
)
@pytest.mark.parametrize("writer", ["csv", "jsonl"])
def test_one_expression_keeps_its_type_and_anything_else_is_text(template, values, writer):
    found = [each["new"] for each in updated({"new": template}, writer=writer)["success"][0].records()]
    assert repr(found) == repr(values)


@pytest.mark.parametrize(
    ("template", "bad", "cause"),
    [
        ("{{ a * 3 }}", '"n/a"', "'n/a' is text, not a number"),
        ("{{ 6 / a }}", "0", "division by zero"),
        ("{{ a }}!", "null", "a null cannot be part of a text"),
        ("{{ a ~ '!' }}", "null", "a null cannot be part of a text"),
        ("{{ [a, 1] | join }}", "null", "a null cannot be part of a text"),
        ("{{ a if a == 2 else shop }}", "1", 'write attributes["shop"]'),
        ("{{ a if a == 2 else [aa] }}", "1", "Did you mean a?"),
        ("{{ a if a == 2 else a.upper }}", '"x"', "is a function"),
    ],
)
def test_a_record_that_fails_is_rejected_alone(template, bad, cause):
    out = updated({"b": 1, "a": template}, f'{{"a":2}}\n{{"a":{bad}}}\n{{"a":2}}\n', "e.jsonl")
    assert len(out["success"][0].records()) == 2
    (rejected,) = out["failure"][0].records()
    assert (rejected["line"], list(rejected["record"])) == (2, ["a"])
    assert cause in rejected["reason"]


def test_each_record_with_a_bad_value_is_rejected():
    out = updated({"a": "{{ 6 // a }}"}, "a,b\n0,x\n2,y\n0,z\n")
    assert out["success"][0].text == "a,b\n3,y\n"
    assert [each["record"] for each in out["failure"][0].records()] == [{"a": 0, "b": "x"}, {"a": 0, "b": "z"}]


def test_declared_types_reach_the_template_and_come_out_of_it():
    class Order(BaseModel):
        price: Decimal
        day: date

    fields = {"price": "{{ price * 1.1 }}", "day": "{{ day.replace(day=1) }}"}
    out = updated(fields, "price,day\n0.10,2024-02-29\n", reader=CSV(schema=Order))
    assert out["success"][0].records() == [{"price": Decimal("0.110"), "day": date(2024, 2, 1)}]


def test_a_value_is_never_run_as_a_template():
    assert updated({"b": "{{ a }}"}, "a\n{{ 1 + 1 }}\n")["success"][0].records()[0]["b"] == "{{ 1 + 1 }}"


def test_a_file_with_no_records_gets_the_new_columns():
    assert updated({"b": "{{ a }}"}, "a\n")["success"][0].text == "a,b\n"


@pytest.mark.parametrize(("value", "message"), [("{{ a | uper }}", "Did you mean 'upper'"), (len, "@record_processor")])
def test_a_mistake_is_reported_before_the_flow_starts(value, message):
    with pytest.raises(FlowError, match=message):
        UpdateRecord({"a": value})

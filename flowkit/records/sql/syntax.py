"""DuckDB's syntax trees: to and from SQL, and what their nodes mean."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

from flowkit.records.sql.database import connect, fold

Node = dict[str, Any]
_EQUALITIES = {"COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM"}
_CHOOSE_AMONG_ARGUMENTS = {"greatest", "ifnull", "least", "list_value"}
_CHOOSE_FROM_FIRST_ARGUMENT = {
    *("min", "max", "first", "last", "any_value", "mode", "nullif", "arg_min", "arg_max", "min_by", "max_by"),
    *("lag", "lead", "first_value", "last_value", "nth_value"),
}
_STAR_OPTIONS = ("columns", "exclude_list", "qualified_exclude_list", "replace_list")
_RANKS_EVERY_ARGUMENT = {"greatest", "least"}
_RANKS_ARGUMENT = {"min": 0, "max": 0, "median": 0, "quantile": 0, "quantile_disc": 0} | dict.fromkeys(
    ("arg_min", "arg_max", "argmin", "argmax", "min_by", "max_by"), 1
)


class SqlError(ValueError):
    """A statement is refused. The message is a clause to follow the query's name."""


@cache
def _parser() -> Any:
    return connect(threads=1)


def parse(sql: str) -> Node:
    with _parser().cursor() as connection:
        [(tree,)] = connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
    parsed = json.loads(tree)
    if parsed["error"] and parsed["error_type"] == "parser":
        line = sql.encode()[: int(parsed.get("position", 0))].count(b"\n") + 1
        hint = " An attribute is written $name." if "{{" in sql or "${" in sql else ""
        raise SqlError(f"cannot be parsed, in its line {line}: {parsed['error_message']}.{hint}")
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise SqlError("must be one SELECT statement, with parameters written as $name.")
    root: Node = parsed["statements"][0]["node"]
    return root


def unparse(root: Node) -> str:
    tree = json.dumps({"error": False, "statements": [{"node": root}]})
    with _parser().cursor() as connection:
        [(sql,)] = connection.execute("SELECT json_deserialize_sql(?)", [tree]).fetchall()
    return str(sql)


def walk(tree: object) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    for child in tree if isinstance(tree, list) else ():
        yield from walk(child)


def of_class(nodes: list[Node], kind: str) -> Iterator[Node]:
    return (node for node in nodes if node.get("class") == kind)


def column_ref(name: str) -> Node:
    return {"class": "COLUMN_REF", "column_names": [name]}


def is_named(node: Node, name: str) -> bool:
    return node.get("class") == "COLUMN_REF" and fold(node["column_names"][-1]) == name


def arguments_of(call: Node) -> list[Node]:
    return [call["child"]] if "child" in call else [each["expression"] for each in call.get("arguments", ())]


def compared_in(node: Node) -> tuple[Node, list[Node], bool] | None:
    """An expression, those that it is compared with, and whether that is by order."""
    if node.get("class") == "COMPARISON":
        return node["left"], [node["right"]], node["type"] not in _EQUALITIES
    if node.get("subquery_type") == "ANY":
        return node["child"], [node], node["comparison_type"] not in _EQUALITIES
    if node.get("class") == "BETWEEN":
        return node["input"], [node["lower"], node["upper"]], True
    given = node["children"] if node.get("type") in ("COMPARE_IN", "COMPARE_NOT_IN") else []
    given = arguments_of(node) if node.get("function_name") == "nullif" else given
    return (given[0], given[1:], False) if given else None


def choices_of(node: Node) -> list[Node]:
    """The expressions of which it gives the value of one."""
    name = node.get("function_name", "").lower()
    if node.get("class") == "CASE":
        return [*(check["then_expr"] for check in node["case_checks"]), node["else_expr"]]
    if node.get("type") == "OPERATOR_COALESCE":
        return list(node["children"])
    if node.get("class") == "SUBQUERY":
        return list(node["subquery"]["node"].get("select_list", ()))[:1]
    if name in _CHOOSE_AMONG_ARGUMENTS:
        return arguments_of(node)
    return (
        arguments_of(node)[1:]
        if name == "if"
        else arguments_of(node)[:1]
        if name in _CHOOSE_FROM_FIRST_ARGUMENT
        else []
    )


def aliases_in(nodes: list[Node]) -> Iterator[tuple[str, Node]]:
    """Each name that the statement gives, with what it stands for."""
    for node in nodes:
        if "class" in node and node["alias"]:
            yield fold(node["alias"]), node
        yield from ((fold(each["key"]), each["value"]) for each in node.get("replace_list", ()))
        yield from ((fold(each["value"]), column_ref(each["key"]["column"])) for each in node.get("rename_list", ()))
        names = node.get("column_name_alias") or node.get("aliases", ())
        inner = node.get("query_node") or node.get("subquery", {}).get("node") or node
        for place, name in enumerate(names, 1):
            yield from ((fold(name), each) for each in at_place(inner, place))


def at_place(query: Node, place: int) -> list[Node]:
    """What the column of this number may be, in a query or a table."""
    if "setop_type" in query:
        return [each for child in query["children"] for each in at_place(child, place)]
    if fold(query.get("table_name", "")) == "flowfile":
        return [column_ref(f"#{place}")]
    items: list[Node] = query.get("select_list", [])[:place]
    if not any(item["class"] == "STAR" for item in items):
        return items[place - 1 :]
    is_plain = items[0]["class"] == "STAR" and not any(items[0][key] for key in _STAR_OPTIONS)
    return (
        [*at_place(query["from_table"], place), *items[1:]]
        if is_plain and at_place(query["from_table"], place)
        else items
    )


def ranked_in(node: Node) -> Iterator[Node]:
    yield from (order["expression"] for order in node.get("orders", ()) if order["expression"]["class"] != "STAR")
    name = node.get("function_name", "").lower()
    if name in _RANKS_EVERY_ARGUMENT:
        yield from arguments_of(node)
    elif name in _RANKS_ARGUMENT:
        yield from arguments_of(node)[_RANKS_ARGUMENT[name] :][:1]
    first = node["children"][0] if "setop_type" in node else node
    items = first.get("select_list", [])
    for modifier in node.get("modifiers", ()):
        for expression in (order["expression"] for order in modifier.get("orders", ())):
            if expression["class"] == "STAR":
                yield from (each for place in range(len(items)) for each in (items[place], *at_place(node, place + 1)))
            elif expression.get("literal", {}).get("kind") == "INTEGER":
                yield from at_place(node, int(expression["literal"]["text"]))
            elif first is not node and expression["class"] == "COLUMN_REF":
                name = fold(expression["column_names"][-1])
                places = (at for at, it in enumerate(items, 1) if fold(it["alias"]) == name or is_named(it, name))
                yield from (each for place in places for each in at_place(node, place))

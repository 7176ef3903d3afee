"""What a user's SQL asks for, read from DuckDB's own syntax tree before anything runs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, Literal, NamedTuple

from flowkit.records.sql_database import connect, duckdb, fold

Node = dict[str, Any]
_TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "unnest")
_REFUSED_FUNCTIONS = {"current_setting", "getenv", "json_serialize_plan", "pg_sleep", "sleep_ms", "write_log"}
_SELECTING_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_EQUALITIES = {"COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM"}
_GIVE_NUMBERS = {"*", "/", "//", "%", "abs", "count", "count_star", "length", "round", "sum"}
_TAKE_NUMBERS = {"+", "-", "*", "/", "//", "%", "abs", "avg", "round", "sum"}
_CHANCE = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid"}
_RANKS_EVERY_ARGUMENT = {"greatest", "least"}
_RANKS_ARGUMENT = {"min": 0, "max": 0, "median": 0, "quantile": 0, "quantile_disc": 0} | dict.fromkeys(
    ("arg_min", "arg_max", "argmin", "argmax", "min_by", "max_by"), 1
)
EVERY_COLUMN = "*"


class SqlError(ValueError):
    """A statement is refused. The message is a clause to follow the query's name."""


class Operand(NamedTuple):
    kind: Literal["column", "parameter", "number", "text", "sum", "other"]
    """A sum or a difference may be a date as well as a number."""
    text: str = ""
    """A name, in lower case, or a constant."""


class Comparison(NamedTuple):
    one: Operand
    other: Operand
    by_order: bool


class Statement:
    """One SELECT that reads nothing but `flowfile`."""

    def __init__(self, sql: str) -> None:
        root = self.root = parse(sql)
        nodes = list(_walk(root))
        _refuse_outside_reach(nodes)
        self.sql = _without_semicolons(sql)
        self.parameters = {node["identifier"].lower(): node["identifier"] for node in _of(nodes, "PARAMETER")}
        """Each name as it is written, under its lower case."""
        if any(name.isdigit() for name in self.parameters):
            raise SqlError("has a parameter with no name. Write $name for the attribute of that name.")
        self.columns = list(dict.fromkeys(node["column_names"][-1] for node in _of(nodes, "COLUMN_REF")))
        self.names = {fold(name) for node in _of(nodes, "COLUMN_REF") for name in node["column_names"]}
        self.tables = [fold(node["table_name"]) for node in nodes if node.get("type") == "BASE_TABLE"]
        self.has_chance = any(node.get("sample") or node.get("function_name") in _CHANCE for node in nodes)
        self.has_stars = any(_of(nodes, "STAR"))
        aliases = (node["alias"] for node in nodes if {"alias", "sample"} <= node.keys())
        self._table_names = {*self.tables, *map(fold, aliases)}
        self.takes_whole_rows = _takes_whole_rows(nodes, self._table_names)
        """Whether it would notice one more column in a table, other than by a plain `*`."""
        self.uses_only_names = not self.takes_whole_rows and _uses_only_names(root, nodes)
        """Whether the columns that it does not name are at most passed on."""
        self.can_be_prepared = not self.parameters and not any(node.get("sample") for node in nodes)
        """Whether one plan serves every input. A plan fixes its parameters' types, and the seed of a sample."""
        self._aliases = dict(_aliases(nodes))
        self.comparisons = [each for node in nodes for each in self._comparisons(node)]
        """Each is here both ways round."""
        self.ranked = {
            each.text for node in nodes for each in map(self._operand, _ranked(node)) if each.kind == "column"
        }
        """The columns that are sorted as they are, or whose least or greatest is taken."""
        self.calculated = self._arguments(node for node in nodes if node.get("function_name") in _TAKE_NUMBERS)
        """The columns that it does arithmetic with."""
        self.inspected = self._arguments(
            node for node in nodes if node.get("class") in ("FUNCTION", "CAST") and node.get("function_name") != "count"
        ) | {one.text for one, other, _ in self.comparisons if other.kind in ("text", "parameter")}
        """The columns whose spelling may matter to it."""
        self._uncast = {"": set(_uncast(root))}
        for node in nodes:
            if "class" in node and node["alias"]:
                self._uncast.setdefault(fold(node["alias"]), set()).update(_uncast(node))

    def source_of(self, name: str) -> str | None:
        """The input's column that a name stands for, in lower case; None if the statement computes it."""
        return self._aliases.get(fold(name), fold(name))

    def inputs_of(self, name: str) -> set[str]:
        """The names that a result column may get its type from, in lower case."""
        found = set(self._uncast.get(fold(name), {fold(name), *self._uncast[""]}))
        while more := {each for alias in found for each in self._uncast.get(alias, ())} - found:
            found |= more
        return found

    def _arguments(self, calls: Iterable[Node]) -> set[str]:
        given = (
            argument
            for call in calls
            for argument in ([call["child"]] if "child" in call else [it["expression"] for it in call["arguments"]])
        )
        return {each.text for each in map(self._operand, given) if each.kind == "column"}

    def _comparisons(self, node: Node) -> Iterator[Comparison]:
        kind = node.get("type")
        if node.get("class") == "COMPARISON":
            one, others, by_order = node["left"], [node["right"]], kind not in _EQUALITIES
        elif node.get("subquery_type") == "ANY":
            one, others, by_order = node["child"], [node], node["comparison_type"] not in _EQUALITIES
        elif node.get("class") == "BETWEEN":
            one, others, by_order = node["input"], [node["lower"], node["upper"]], True
        elif kind in ("COMPARE_IN", "COMPARE_NOT_IN"):
            (one, *others), by_order = node["children"], False
        elif node.get("function_name") == "nullif" and len(node["arguments"]) == 2:
            (one, *others), by_order = (argument["expression"] for argument in node["arguments"]), False
        else:
            return
        for other in others:
            yield Comparison(self._operand(one), self._operand(other), by_order)
            yield Comparison(self._operand(other), self._operand(one), by_order)

    def _operand(self, node: Node) -> Operand:
        match node["class"]:
            case "STAR":
                return Operand("column", EVERY_COLUMN)
            case "COLUMN_REF" if len(node["column_names"]) == 1 or fold(node["column_names"][-2]) in self._table_names:
                source = self.source_of(node["column_names"][-1])
                return Operand("other") if source is None else Operand("column", source)
            case "PARAMETER":
                return Operand("parameter", node["identifier"].lower())
            case "CONSTANT" if node["literal"]["kind"] == "STRING":
                return Operand("text", node["literal"]["text"])
            case "CONSTANT" if node["literal"]["kind"] in ("INTEGER", "NUMERIC"):
                return Operand("number")
            case "FUNCTION" if node["function_name"].lower() in _GIVE_NUMBERS:
                return Operand("number")
            case "FUNCTION" if node["function_name"] in ("+", "-", "avg"):
                return Operand("sum")
            case "SUBQUERY" if len(selected := node["subquery"]["node"].get("select_list", ())) == 1:
                return self._operand(selected[0])
        return Operand("other")


@cache
def statement(sql: str) -> Statement:
    return Statement(sql)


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


def _without_semicolons(sql: str) -> str:
    encoded = sql.encode()
    ends = [start for start, _ in duckdb().tokenize(sql) if encoded[start : start + 1] == b";"]
    return encoded[: min(ends, default=None)].decode()


def _walk(tree: object) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    for child in tree if isinstance(tree, list) else ():
        yield from _walk(child)


def _of(nodes: list[Node], kind: str) -> Iterator[Node]:
    return (node for node in nodes if node.get("class") == kind)


def _refuse_outside_reach(nodes: list[Node]) -> None:
    """The database would refuse most of this too, but only once data had arrived."""
    tables = {"flowfile"} | {each["key"].lower() for node in nodes for each in node.get("cte_map", {}).get("map", ())}
    for node in nodes:
        kind = str(node.get("type"))
        if kind == "SHOW_REF" or (kind.endswith("_NODE") and kind not in _SELECTING_NODES):
            raise SqlError("must be a SELECT, in every part.")
        if kind == "BASE_TABLE" and (node["schema_name"] or node["table_name"].lower() not in tables):
            raise SqlError(f"reads {node['table_name']!r}, and the only table is flowfile. Write FROM flowfile.")
        if kind == "TABLE_FUNCTION" and (name := node["function"]["function_name"]).lower() not in _TABLE_FUNCTIONS:
            raise SqlError(f"reads from {name}(), and may read only flowfile and {', '.join(_TABLE_FUNCTIONS)}.")
        if node.get("function_name", "").lower() in _REFUSED_FUNCTIONS:
            raise SqlError(f"calls {node['function_name']}(), which is not allowed in a query.")
        if kind == "VALUE_CONSTANT" and _looks_like_a_template(text := node["literal"].get("text", "")):
            raise SqlError(f"has {text!r}, but SQL is never a template. Write $name, unquoted, for an attribute.")


def _looks_like_a_template(text: str) -> bool:
    return ("{{" in text and "}}" in text) or ("${" in text and "}" in text)


def _takes_whole_rows(nodes: list[Node], tables: set[str]) -> bool:
    listed = {id(item) for node in nodes for item in node.get("select_list", ()) if not item.get("columns")}
    listed |= {id(order["expression"]) for node in nodes for order in node.get("orders", ()) if _is_all(order)}
    return (
        any(id(star) not in listed or fold(star["relation_name"]) not in {"", *tables} for star in _of(nodes, "STAR"))
        or any(fold(node["column_names"][-1]) in tables for node in _of(nodes, "COLUMN_REF"))
        or any(_of(nodes, "POSITIONAL_REFERENCE"))
    )


def _is_all(order: Node) -> bool:
    return order["expression"]["class"] == "STAR" and not order["expression"]["expr"]


def _uses_only_names(root: Node, nodes: list[Node]) -> bool:
    table = root.get("from_table", {})
    if table.get("type") != "BASE_TABLE" or table["column_name_alias"] or root["cte_map"]["map"]:
        return False
    if any(_of(nodes, "SUBQUERY")):
        return False
    stars = [item for item in root["select_list"] if item["class"] == "STAR"]
    orders = [order["expression"] for modifier in root["modifiers"] for order in modifier.get("orders", ())]
    return not stars or not (
        any(star["rename_list"] for star in stars)
        or any(order["class"] in ("STAR", "CONSTANT") for order in orders)
        or any(modifier["type"] == "DISTINCT_MODIFIER" for modifier in root["modifiers"])
        or root["group_sets"]
        or root["aggregate_handling"] != "STANDARD_HANDLING"
    )


def _uncast(tree: Node) -> Iterator[str]:
    """The names in it, but for those under a cast."""
    nodes = list(_walk(tree))
    cast = {id(node) for each in _of(nodes, "CAST") for node in _walk(each)}
    return (fold(name) for node in _of(nodes, "COLUMN_REF") if id(node) not in cast for name in node["column_names"])


def _aliases(nodes: list[Node]) -> Iterator[tuple[str, str | None]]:
    """Each name that the statement gives, with the column that it stands for, or None for anything else."""
    for node in nodes:
        if "class" in node and node["alias"]:
            yield fold(node["alias"]), fold(node["column_names"][-1]) if node["class"] == "COLUMN_REF" else None
        yield from ((fold(replaced["key"]), None) for replaced in node.get("replace_list", ()))


def _ranked(node: Node) -> Iterator[Node]:
    yield from (order["expression"] for order in node.get("orders", ()) if order["expression"]["class"] != "STAR")
    name = node.get("function_name", "").lower()
    arguments = [argument["expression"] for argument in node.get("arguments", ())]
    if name in _RANKS_EVERY_ARGUMENT:
        yield from arguments
    elif name in _RANKS_ARGUMENT:
        yield from arguments[_RANKS_ARGUMENT[name] :][:1]
    for modifier in node["modifiers"] if "select_list" in node else ():
        for expression in (order["expression"] for order in modifier.get("orders", ())):
            if expression["class"] == "STAR":
                yield from node["select_list"]
            elif expression.get("literal", {}).get("kind") == "INTEGER":
                place = int(expression["literal"]["text"])
                yield from node["select_list"][place - 1 : place]

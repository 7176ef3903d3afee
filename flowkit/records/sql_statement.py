"""What a user's SQL asks for, read from DuckDB's own syntax tree before anything runs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, product
from typing import Any, Literal, NamedTuple

from flowkit.records.sql_database import connect, duckdb, fold

Node = dict[str, Any]
_TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "unnest")
_REFUSED_FUNCTIONS = {"current_setting", "getenv", "json_serialize_plan", "pg_sleep", "sleep_ms", "write_log"}
_SELECTING_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_EQUALITIES = {"COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM"}
_GIVE_NUMBERS = {"*", "/", "//", "%", "abs", "count", "count_star", "length", "round", "sum"}
_TAKE_NUMBERS = {"+", "-", "*", "/", "//", "%", "abs", "avg", "round", "sum"}
_SPELL = {"||", "concat", "concat_ws", "string_agg"}
_EXTRACT = {"->>", "array_extract", "json_extract", "json_extract_string", "struct_extract"}
_DIGITS_OF_A_DOUBLE = 15
_INTERPOLATE = {"mad", "median", "percentile_cont", "quantile_cont"}
_CHOOSE_AMONG_ARGUMENTS = {"greatest", "ifnull", "least", "list_value"}
_CHOOSE_FROM_FIRST_ARGUMENT = {
    *("min", "max", "first", "last", "any_value", "mode", "nullif", "arg_min", "arg_max", "min_by", "max_by"),
    *("lag", "lead", "first_value", "last_value", "nth_value"),
}
_STAR_OPTIONS = ("columns", "exclude_list", "qualified_exclude_list", "replace_list")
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
    """A constant, or a name in lower case. `#2` names the second column of flowfile."""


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
        functions = {node.get("function_name") for node in nodes}
        has_choices = any(len(_choices(node)) > 1 or "setop_type" in node for node in nodes)
        self.rounds_decimals = bool(functions & _INTERPOLATE or (has_choices and functions & {"*", "sum"}))
        """Whether DuckDB may round a value to the scale of a column, as it does a median or a choice between sums."""
        self._aliases: dict[str, list[Node]] = {}
        for name, expression in _aliases(nodes):
            self._aliases.setdefault(name, []).append(expression)
        self._direct = set(_direct_references(nodes))
        if self._widen_numbers(nodes):
            self.sql = unparse(root)
        self.comparisons = [each for node in nodes for each in self._comparisons(node)]
        """Each is here both ways round."""
        self.ranked = self._columns_in(each for node in nodes for each in _ranked(node))
        """The columns that are sorted as they are, or whose least or greatest is taken."""
        arithmetic = [node for node in nodes if node.get("function_name") in _TAKE_NUMBERS]
        self.calculated = self._arguments(arithmetic)
        """The columns that it does arithmetic with."""
        self.calculated_parameters = {
            each["identifier"].lower() for call in arithmetic for each in _of(_arguments(call), "PARAMETER")
        }
        self.spelled = self._arguments(
            node
            for node in nodes
            if node.get("function_name") in _SPELL or node.get("type_expr", {}).get("type_name") == "VARCHAR"
        )
        """The columns that it makes text of."""
        self.inspected = self._arguments(
            node for node in nodes if node.get("class") in ("FUNCTION", "CAST") and node.get("function_name") != "count"
        ) | {one.text for one, other, _ in self.comparisons if other.kind in ("text", "parameter")}
        """The columns whose spelling may matter to it."""
        self._uncast = {"": set(_uncast(root))}
        for node in nodes:
            if "class" in node and node["alias"]:
                self._uncast.setdefault(fold(node["alias"]), set()).update(_uncast(node))

    def source_of(self, name: str, place: int) -> str | None:
        """The input's column, in lower case, that has each value of this one of the result's, if there is one."""
        items = [_column(name)] if self.has_stars else _at(self.root, place)
        first, *others = [each for item in items for each in self._operands(item)] or [Operand("other")]
        return first.text if first.kind == "column" and all(other == first for other in others) else None

    def inputs_of(self, name: str) -> set[str]:
        """The names that a result column may get its type from, in lower case."""
        found = set(self._uncast.get(fold(name), {fold(name), *self._uncast[""]}))
        while more := {each for alias in found for each in self._uncast.get(alias, ())} - found:
            found |= more
        return found

    def _arguments(self, calls: Iterable[Node]) -> set[str]:
        return self._columns_in(each for call in calls for each in _arguments(call))

    def _columns_in(self, expressions: Iterable[Node]) -> set[str]:
        return {each.text for node in expressions for each in self._operands(node) if each.kind == "column"}

    def _widen_numbers(self, nodes: list[Node]) -> bool:
        """DuckDB casts a part of some JSON to the type of the number beside it, and would find that 1.6 = 2."""
        numbers = [
            other["literal"]
            for one, others, _ in filter(None, map(_compared, nodes))
            for part, other in chain(product([one], others), product(others, [one]))
            if self._is_part(part) and other.get("literal", {}).get("kind") in ("INTEGER", "NUMERIC")
        ]
        for number in numbers:
            if len(number["text"]) <= _DIGITS_OF_A_DOUBLE:
                number.update(kind="NUMERIC", text=f"{float(number['text']):.{_DIGITS_OF_A_DOUBLE}e}")
        return bool(numbers)

    def _is_part(self, node: Node) -> bool:
        """Whether it is a field or an item of a nested value."""
        if node["class"] == "COLUMN_REF":
            return len(node["column_names"]) > 1 and fold(node["column_names"][-2]) not in self._table_names
        return node["class"] == "LAMBDA" or node.get("function_name", node["type"]).lower() in _EXTRACT

    def _comparisons(self, node: Node) -> Iterator[Comparison]:
        choices = _choices(node)
        if compared := _compared(node):
            one, others, by_order = compared
        elif parameter := next(_of(choices, "PARAMETER"), None):
            # It is cast to the type of the other choices, just as in a comparison.
            one, others, by_order = parameter, [each for each in choices if each is not parameter], False
        else:
            return
        for left, right in product(self._operands(one), chain.from_iterable(map(self._operands, others))):
            yield Comparison(left, right, by_order)
            yield Comparison(right, left, by_order)

    def _operands(self, node: Node, entered: set[int] | None = None) -> list[Operand]:
        """What its value may be, looking through aliases and through what only chooses among values."""
        entered = entered or set()
        if id(node) in entered:
            return []
        entered.add(id(node))
        inner = _choices(node)
        if node["class"] == "COLUMN_REF":
            name = fold(node["column_names"][-1])
            if self._is_part(node):
                return [Operand("other")]
            # In `max(price) AS price`, the first is the table's. So is any other in that SELECT, but for ORDER BY's.
            inner = [
                aliased
                for aliased in self._aliases.get(name, ())
                if not any(
                    each is node or (id(node) in self._direct and _is_named(each, name)) for each in _walk(aliased)
                )
            ]
        return [each for choice in inner for each in self._operands(choice, entered)] or [self._operand(node)]

    def _operand(self, node: Node) -> Operand:
        match node["class"]:
            case "STAR":
                return Operand("column", EVERY_COLUMN)
            case "COLUMN_REF":
                return Operand("column", fold(node["column_names"][-1]))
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


def _column(name: str) -> Node:
    return {"class": "COLUMN_REF", "column_names": [name]}


def _is_named(node: Node, name: str) -> bool:
    return node.get("class") == "COLUMN_REF" and fold(node["column_names"][-1]) == name


def _arguments(call: Node) -> list[Node]:
    return [call["child"]] if "child" in call else [each["expression"] for each in call.get("arguments", ())]


def _compared(node: Node) -> tuple[Node, list[Node], bool] | None:
    """An expression, those that it is compared with, and whether that is by order."""
    if node.get("class") == "COMPARISON":
        return node["left"], [node["right"]], node["type"] not in _EQUALITIES
    if node.get("subquery_type") == "ANY":
        return node["child"], [node], node["comparison_type"] not in _EQUALITIES
    if node.get("class") == "BETWEEN":
        return node["input"], [node["lower"], node["upper"]], True
    given = node["children"] if node.get("type") in ("COMPARE_IN", "COMPARE_NOT_IN") else []
    given = _arguments(node) if node.get("function_name") == "nullif" else given
    return (given[0], given[1:], False) if given else None


def _choices(node: Node) -> list[Node]:
    """The expressions of which it gives the value of one."""
    name = node.get("function_name", "").lower()
    if node.get("class") == "CASE":
        return [*(check["then_expr"] for check in node["case_checks"]), node["else_expr"]]
    if node.get("type") == "OPERATOR_COALESCE":
        return list(node["children"])
    if node.get("class") == "SUBQUERY":
        return list(node["subquery"]["node"].get("select_list", ()))[:1]
    if name in _CHOOSE_AMONG_ARGUMENTS:
        return _arguments(node)
    return _arguments(node)[1:] if name == "if" else _arguments(node)[:1] if name in _CHOOSE_FROM_FIRST_ARGUMENT else []


def _aliases(nodes: list[Node]) -> Iterator[tuple[str, Node]]:
    """Each name that the statement gives, with what it stands for."""
    for node in nodes:
        if "class" in node and node["alias"]:
            yield fold(node["alias"]), node
        yield from ((fold(each["key"]), each["value"]) for each in node.get("replace_list", ()))
        yield from ((fold(each["value"]), _column(each["key"]["column"])) for each in node.get("rename_list", ()))
        names = node.get("column_name_alias") or node.get("aliases", ())
        inner = node.get("query_node") or node.get("subquery", {}).get("node") or node
        for place, name in enumerate(names, 1):
            yield from ((fold(name), each) for each in _at(inner, place))


def _direct_references(nodes: list[Node]) -> Iterator[int]:
    """The identities of the nodes in which a name means flowfile's column before it means an alias."""
    for node in nodes:
        if fold(node.get("from_table", {}).get("table_name", "")) == "flowfile":
            yield from map(id, _walk([it for key, it in node.items() if key not in ("modifiers", "having", "cte_map")]))


def _at(query: Node, place: int) -> list[Node]:
    """What the column of this number may be, in a query or a table."""
    if "setop_type" in query:
        return [each for child in query["children"] for each in _at(child, place)]
    if fold(query.get("table_name", "")) == "flowfile":
        return [_column(f"#{place}")]
    items: list[Node] = query.get("select_list", [])[:place]
    if not any(item["class"] == "STAR" for item in items):
        return items[place - 1 :]
    is_plain = items[0]["class"] == "STAR" and not any(items[0][key] for key in _STAR_OPTIONS)
    return [*_at(query["from_table"], place), *items[1:]] if is_plain and _at(query["from_table"], place) else items


def _ranked(node: Node) -> Iterator[Node]:
    yield from (order["expression"] for order in node.get("orders", ()) if order["expression"]["class"] != "STAR")
    name = node.get("function_name", "").lower()
    if name in _RANKS_EVERY_ARGUMENT:
        yield from _arguments(node)
    elif name in _RANKS_ARGUMENT:
        yield from _arguments(node)[_RANKS_ARGUMENT[name] :][:1]
    first = node["children"][0] if "setop_type" in node else node
    items = first.get("select_list", [])
    for modifier in node.get("modifiers", ()):
        for expression in (order["expression"] for order in modifier.get("orders", ())):
            if expression["class"] == "STAR":
                yield from (each for place in range(len(items)) for each in (items[place], *_at(node, place + 1)))
            elif expression.get("literal", {}).get("kind") == "INTEGER":
                yield from _at(node, int(expression["literal"]["text"]))
            elif first is not node and expression["class"] == "COLUMN_REF":
                name = fold(expression["column_names"][-1])
                places = (at for at, it in enumerate(items, 1) if fold(it["alias"]) == name or _is_named(it, name))
                yield from (each for place in places for each in _at(node, place))

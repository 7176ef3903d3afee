"""The first pass over an XML document, which finds its records and the shape that they share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from flowkit.model.errors import Reject
from flowkit.records.xml.parsing import DEEPEST, Document, parts_of
from flowkit.records.xml.shape import TEXT, Shape, Stated, is_data

if TYPE_CHECKING:
    from flowkit.records.xml.format import XML

_MOST_PATHS = 100_000


class Header(msgspec.Struct):
    """What flowkit states in a processing instruction at the top of a document that it wrote."""

    shape: Stated
    types: dict[str, Any]
    path: tuple[str, str]


class Outline(NamedTuple):
    path: Sequence[str]
    """The names that a record's path ends with. An empty first name stands for the top of the document."""
    shape: Shape | Stated
    columns: list[str]
    types: dict[str, Any]


def is_match(path: Sequence[str], wanted: Sequence[str]) -> bool:
    return bool(wanted) and tuple(path[-len(wanted) :]) == tuple(wanted)


class _Node:
    """The elements at one path."""

    __slots__ = (
        "attributes",
        "by_name",
        "children",
        "count",
        "is_inside",
        "is_repeated",
        "parent_at",
        "path",
        "prefix",
    )

    def __init__(self, path: tuple[str, ...], prefix: str = "", *, is_inside: bool = False) -> None:
        self.path, self.prefix, self.is_inside = path, prefix, is_inside
        self.children: dict[tuple[str, str], _Node] = {}
        self.by_name: dict[str, _Node] = {}
        self.attributes: dict[str, None] = {}
        self.count = self.parent_at = 0
        self.is_repeated = False

    def descendants(self) -> Iterator[_Node]:
        for child in self.children.values():
            yield child
            yield from child.descendants()


class _Survey:
    def __init__(self, document: Document, wanted: Sequence[str]) -> None:
        self.top, self.record = _Node(("",)), _Node(tuple(wanted), is_inside=True)
        self.header: Header | None = None
        self._wanted, self._parser, self._paths = wanted, document.parser, 0
        self._open = [self.top]
        self.top.count = 1
        document.parser.StartElementHandler = self._start
        document.parser.EndElementHandler = lambda name: self._open.pop()
        document.parser.ProcessingInstructionHandler = self._instruction
        for _ in document.blocks():
            pass

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        parent = self._open[-1]
        node = parent.by_name.get(name) or self._child(parent, name)
        node.is_repeated |= node.parent_at == parent.count
        node.parent_at = parent.count
        node.count += 1
        for attribute, value in attributes.items():
            if attribute not in node.attributes and is_data(attribute, value):
                node.attributes[attribute] = None
                self._count(attribute)
        self._open.append(node)

    def _child(self, parent: _Node, name: str) -> _Node:
        namespace, local, prefix = parts_of(name)
        if len(self._open) > DEEPEST:
            raise Reject(f"Line {self._parser.CurrentLineNumber} is nested past {DEEPEST} levels. Flatten it.")
        self._count(name)
        path = (*parent.path, local)
        is_record = not parent.is_inside and is_match(path, self._wanted)
        node = self.record if is_record else _Node(path, prefix, is_inside=parent.is_inside)
        parent.by_name[name] = parent.children.setdefault((namespace, local), node)
        return parent.by_name[name]

    def _count(self, name: str) -> None:
        self._paths += 1 + len(name) // 200
        if self._paths > _MOST_PATHS:
            raise Reject(
                f"By line {self._parser.CurrentLineNumber} there are more than {_MOST_PATHS:,} different elements "
                "and attributes. Put what varies in values rather than in names."
            )

    def _instruction(self, target: str, text: str) -> None:
        if target == "flowkit" and not self.top.children:
            try:
                self.header = msgspec.json.decode(text, type=Header)
            except (msgspec.DecodeError, RecursionError):
                raise Reject("The <?flowkit ...?> instruction at the top is damaged. Remove it.") from None


def outline_of(document: Document, format: XML) -> Outline:
    wanted = format.path
    survey = _Survey(document, wanted)
    (root,) = survey.top.children.values()
    if (header := survey.header) and (not wanted or is_match(("", *header.path), wanted)):
        records = msgspec.structs.replace(header.shape, is_list=True)
        document_shape = Stated(fields={header.path[0]: Stated(fields={header.path[1]: records})})
        if _is_stated(survey.top, document_shape):
            columns = [*header.types, *(shape.name(tag) for tag, shape in header.shape.fields.items())]
            types = {name: type for name, type in header.types.items() if type}
            return Outline(("", *header.path), header.shape, list(dict.fromkeys(columns)), types)
    record = survey.record if wanted else _only_child(root)
    if wanted and not record.count and not _is_empty(survey.top, wanted):
        raise Reject(f"There is no element {'/'.join(wanted)!r}. {_advice(root)}")
    shape = _shape("", record, format)
    return Outline(record.path, shape, [field.key for field in shape.fields], {})


def _is_stated(node: _Node, stated: Stated) -> bool:
    """Whether the document still has no more than its header describes."""
    may_repeat = stated.is_list or node.path[-1] == "item"
    if node.attributes or (node.is_repeated and not may_repeat):
        return False
    return all(name in stated.fields and _is_stated(child, stated.fields[name]) for name, child in node.by_name.items())


def _only_child(root: _Node) -> _Node:
    """The records, if the root is nothing but a list of them."""
    if not root.children:
        if not root.attributes:
            return _Node(())
    elif len(root.children) == 1 and not root.attributes:
        (child,) = root.children.values()
        inner = list(child.children.values())
        has_only_structures = all(each.children or each.attributes for each in inner)
        is_wrapper = child.count == 1 and not child.attributes and has_only_structures
        if (inner or child.attributes) and not is_wrapper:
            return child
    raise Reject(f"It is not clear which elements of <{root.path[-1]}> are the records. {_advice(root)}")


def _is_empty(top: _Node, wanted: Sequence[str]) -> bool:
    """Whether the element that would hold the records is there, with nothing in it."""
    holders = [node for node in top.descendants() if is_match(node.path, wanted[:-1])] or list(top.children.values())
    return not any(holder.children for holder in holders)


def _advice(root: _Node) -> str:
    nodes = [node for node in (*root.descendants(), root) if node.children or node.attributes] or [root]
    best = min(nodes, key=lambda node: (not node.is_repeated, len(node.path) * node.is_repeated, -len(node.children)))
    counts = {node.path[-1]: node.count for node in nodes[:8]}
    seen = ", ".join(f"{count:,} <{name}>" for name, count in counts.items())
    return f"Name them, as in reader=XML(record={best.path[-1]!r}). The file has {seen}."


def _shape(key: str, node: _Node, format: XML) -> Shape:
    """A field has its local name, unless two would then have the same."""
    new = partial(Shape, reads_points=format.decimal != "," and format.thousands != ".")
    shape, taken = new(key), set()

    def first_free(*keys: str) -> str:
        taken.add(key := next(each for each in keys if each not in taken))
        return key

    shapes = {}
    for (namespace, local), child in sorted(node.children.items(), key=lambda pair: bool(pair[1].prefix)):
        keys = [local, *[f"{child.prefix}:{local}"] * bool(child.prefix), f"{{{namespace}}}{local}"]
        shapes[child] = field = _shape(first_free(*keys), child, format)
        field.is_list = child.is_repeated or field.key in format.lists
    shape.children = {name: shapes[child] for name, child in node.by_name.items()}
    attributes = {}
    for namespace, local, prefix in sorted(map(parts_of, node.attributes), key=lambda parts: bool(parts[0])):
        if (namespace, local) not in attributes:
            keys = [local, f"@{prefix}:{local}" if prefix else f"@{local}", f"@{{{namespace}}}{local}"]
            attributes[namespace, local] = new(first_free(*keys))
    shape.attributes = {name: attributes[parts_of(name)[:2]] for name in node.attributes}
    shape.is_struct = bool(shape.fields)
    shape.text = new(first_free(TEXT, "#text"))
    shape.absent = {field.key: list for field in shape.fields if field.is_list}
    return shape

"""A diagram as SVG or as Mermaid. Names stay text in both."""

import re
from collections.abc import Iterator
from html import escape

from flowkit.connections import mask
from flowkit.console.diagrams import PADDING, SMALL_SIZE, TITLE_SIZE, text_width
from flowkit.console.layout import Box, Diagram, Direction, lay_out

_STYLE = f"""
svg {{ --page: #fff; --box: #f6f8fb; --side: #9aa7b8; --ink: #1c2430; --soft: #5a6778; --line: #7d8ba0;
  --minor: #c8645a; font: {SMALL_SIZE}px system-ui, sans-serif }}
@media (prefers-color-scheme: dark) {{
  svg {{ --page: #12161c; --box: #1e252f; --side: #4d5a6b; --ink: #e6ebf2; --soft: #9eabbc; --minor: #d9837a }} }}
text {{ fill: var(--soft, #5a6778) }}
.page, .label {{ fill: var(--page, #fff) }}
.node {{ fill: var(--box, #f6f8fb); stroke: var(--side, #9aa7b8) }}
.group {{ fill: #4f86d9; fill-opacity: .07; stroke: #4f86d9; stroke-opacity: .45 }}
.title {{ fill: var(--ink, #1c2430); font-size: {TITLE_SIZE}px; font-weight: 600 }}
.edge {{ fill: none; stroke: var(--line, #7d8ba0); stroke-width: 1.4; marker-end: url(#main) }}
.edge.minor {{ stroke: var(--minor, #c8645a); marker-end: url(#minor) }}
.back {{ stroke-dasharray: 5 4 }}
#main {{ fill: var(--line, #7d8ba0) }}
#minor {{ fill: var(--minor, #c8645a) }}
"""
_ARROW = (
    '<marker id="{}" viewBox="0 0 10 10" refX="10" refY="5" markerWidth="6" markerHeight="6" orient="auto">'
    '<path d="M0,0 10,5 0,10z"/></marker>'
)


def as_svg(diagram: Diagram, title: str, direction: Direction = "LR") -> str:
    layout = lay_out(diagram, direction)
    size = f'width="{layout.width}" height="{layout.height}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {layout.width} {layout.height}" role="img">',
        f"<title>{escape(_printable(title))}</title><style>{_STYLE}</style>",
        _ARROW.format("main") + _ARROW.format("minor"),
        f'<rect class="page" {size}/>',
    ]
    for group in layout.groups:
        name = _fitted(group.title, group.width - PADDING, SMALL_SIZE)
        lines.append(f'{_rect(group, "group", 10)}<text x="{group.x + 12:g}" y="{group.y + 20:g}">{name}</text>')
    for edge in layout.edges:
        lines.append(f'<path class="edge{" minor" * edge.minor}{" back" * edge.back}" d="{edge.path}"/>')
    for edge in layout.edges:
        if box := edge.label_box:
            lines.append(_rect(box, "label", 6) + _text(box, edge.label, 4, SMALL_SIZE, box.width - PADDING + 1))
    for node in layout.nodes:
        room = node.width - 2 * PADDING
        lines.append(
            f"<g><title>{escape(_printable(node.id))}</title>{_rect(node, 'node', 8)}"
            f"{_text(node, node.title, -3, TITLE_SIZE, room)}{_text(node, node.subtitle, 13, SMALL_SIZE, room)}</g>"
        )
    return "\n".join([*lines, "</svg>"])


def as_mermaid(diagram: Diagram, direction: Direction = "LR") -> str:
    """Ids are numbered, since a name may be one of Mermaid's words, such as `end`."""
    ids = {node.id: f"n{number}" for number, node in enumerate(diagram.nodes)}

    def members(parent: str | None, indent: str) -> Iterator[str]:
        for node in diagram.nodes:
            if node.group == parent:
                yield f'{indent}{ids[node.id]}["{_in_mermaid(node.title)}<br>{_in_mermaid(node.subtitle)}"]'
        for number, group in enumerate(diagram.groups):
            if group.parent == parent:
                yield f'{indent}subgraph g{number}["{_in_mermaid(group.title)}"]'
                yield from members(group.id, indent + "    ")
                yield f"{indent}end"

    lines = [f"flowchart {direction}", *members(None, "    ")]
    for edge in diagram.edges:
        label = f'|"{_in_mermaid(edge.label)}"|' if edge.label else ""
        lines.append(f"    {ids[edge.source]} {'-.->' if edge.minor else '-->'}{label} {ids[edge.target]}")
    return "\n".join(lines)


def _rect(box: Box, kind: str, radius: int) -> str:
    return f'<rect class="{kind}" x="{box.x}" y="{box.y}" width="{box.width}" height="{box.height}" rx="{radius}"/>'


def _text(box: Box, text: str, drop: float, size: int, room: float) -> str:
    place = f'x="{box.x + box.width / 2:.1f}" y="{box.y + box.height / 2 + drop:.1f}"'
    kind = ' class="title"' if size == TITLE_SIZE else ""
    return f'<text{kind} {place} text-anchor="middle">{_fitted(text, room, size)}</text>'


def _fitted(text: str, room: float, size: int) -> str:
    """A text that is too long loses its middle, as names often differ only at their ends."""
    whole = text = _printable(text)
    kept = min(len(whole), int(room))
    while kept > 1 and text_width(text, size) > room:
        kept -= 1
        text = f"{whole[: kept // 2]}…{whole[kept // 2 - kept :]}"
    return escape(text)


def _in_mermaid(text: str) -> str:
    return re.sub(r"[^\w .@-]", lambda found: f"#{ord(found[0])};", _printable(text))


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in mask(text))

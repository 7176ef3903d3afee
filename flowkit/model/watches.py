"""What the engine must follow, so that a step can treat an input as one unit. Most flows have none of it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING

import msgspec

from flowkit.model.flowfile import FlowFile
from flowkit.model.processor import Processor

if TYPE_CHECKING:
    from flowkit.model.graph import Graph

ALL_CONTENT = "record.header"
"""Of the FlowFile that stands for a small input which came to no rows: what that had, so that junk can be told."""


class Approach(msgspec.Struct):
    """The part of a flow that leads to a step which gathers whole inputs."""

    steps: set[str]
    handlers: set[str]
    """Those of them that only failed FlowFiles reach."""
    losing: dict[str, set[str]]
    """The relationships by which a piece leaves it because something failed."""


class Watches(msgspec.Struct):
    """Plain data, which is stored, since a command that changes a stopped flow's queues must keep the counts too."""

    steps: set[str]
    watchers: dict[str, list[str]]
    """For a step, those that are told when a FlowFile that entered it is done."""
    gatherers: dict[str, Approach]
    ordered: set[str]
    """The steps that lead to one which needs to know the older of two FlowFiles."""
    toward: dict[str, dict[str, list[str]]]
    """For each step and relationship, the gatherer that each of its queues leads to."""
    dividers: dict[str, str]
    """The steps at which an input can come to no rows, with their `unit_of_work`."""
    after_split: set[str]

    @classmethod
    def of(cls, graph: Graph) -> Watches | None:
        steps = graph.steps
        watchers: dict[str, list[str]] = {}
        for name, step in steps.items():
            if watched := step.watched_step():
                watchers.setdefault(watched.name, []).append(name)
        gatherers = {name: _approach(graph, name) for name, step in steps.items() if step.gathers_inputs()}
        ordered = {each for name, step in steps.items() if step.keeps_order() for each in graph.leading_to(name)}
        if not (watchers or gatherers or ordered):
            return None
        toward: dict[str, dict[str, list[str]]] = {name: {} for name in steps}
        for source, relationship, target in graph.edges:
            reached = [name for name, approach in gatherers.items() if target in approach.steps]
            toward[source].setdefault(relationship, []).extend(reached)
        dividers: dict[str, str] = {
            name: step.unit_of_work
            for name, step in steps.items()
            if step.unit_of_work != "file" and step.parks_by is None and any(toward[name].values())
        }
        unsplit = graph.reached_from_sources(lambda edge: steps[edge.source].unit_of_work != "split")
        ordered = ordered.union(*(approach.steps for approach in gatherers.values()))
        return cls(set(steps), watchers, gatherers, ordered, toward, dividers, steps.keys() - unsplit)

    def renamed_in(self, edited: Watches) -> Iterator[tuple[str, str]]:
        """Each step that is gone, with a new one that has just the same place in the flow."""
        for old, new in product(sorted(self.names - edited.steps), sorted(edited.names - self.steps)):
            if old in self.gatherers and new in edited.gatherers:
                if self.gatherers[old].steps - {old} == edited.gatherers[new].steps - {new}:
                    yield old, new
            elif any(old in names and new in edited.watchers.get(step, ()) for step, names in self.watchers.items()):
                yield old, new

    @property
    def counts(self) -> bool:
        """Whether any pieces must be counted, and not only put in order."""
        return bool(self.watchers or self.gatherers)

    @property
    def names(self) -> set[str]:
        """Of the steps that watch or gather."""
        return set(self.gatherers).union(*self.watchers.values())


def _approach(graph: Graph, gatherer: str) -> Approach:
    steps = graph.leading_to(gatherer)
    sound = graph.reached_from_sources(lambda edge: edge.relationship not in _failures(graph.steps[edge.source]))
    handlers = steps - sound - {gatherer}
    onward = {(edge.source, edge.relationship) for edge in graph.edges if edge.step in steps}
    losing = {
        name: {
            relationship
            for relationship in (graph.relationships(name) if name in handlers else _failures(graph.steps[name]))
            if relationship != "original" and (name, relationship) not in onward
        }
        for name in steps
    }
    return Approach(steps, handlers, losing)


def _failures(step: Processor) -> set[str]:
    return {"failure", *step.failure_relationships}


class EmptyWay:
    """Whether the rows of an input that has none would have reached a gatherer, and with which attributes.

    No FlowFile travels for such an input, so no step has to cope with an empty one. Steps that look at attributes
    alone are asked, and a step that could send a whole file either way ends the search.
    """

    def __init__(self, graph: Graph, gatherer: str) -> None:
        self._gatherer = gatherer
        steps = {name: graph.steps[name] for name in graph.leading_to(gatherer)}
        self._asked = {
            name: step for name, step in steps.items() if type(step).route_empty is not Processor.route_empty
        }
        self._by_record = {name for name, step in steps.items() if step.unit_of_work != "file"}
        self._ways: dict[str, dict[str, list[str]]] = {name: {} for name in steps}
        for source, relationship, target in graph.edges:
            if source in steps and relationship not in ("original", *_failures(steps[source])):
                self._ways[source].setdefault(relationship, []).append(target)

    def arrivals(
        self, step: str, relationship: str, empty: FlowFile, passed: frozenset[str] = frozenset()
    ) -> Iterator[FlowFile]:
        for target in self._ways.get(step, {}).get(relationship, ()):
            if target == self._gatherer:
                yield empty
            elif target in self._ways and target not in passed:
                yield from self._through(target, empty, passed | {target})

    def _through(self, step: str, empty: FlowFile, passed: frozenset[str]) -> Iterator[FlowFile]:
        if step in self._asked and (routed := self._asked[step].route_empty(empty)) is not None:
            for relationship, version in routed.items():
                yield from self.arrivals(step, relationship, version, passed)
            return
        by_way = [list(self.arrivals(step, relationship, empty, passed)) for relationship in self._ways[step]]
        if step in self._by_record or all(by_way):
            yield from (arrival for arrivals in by_way for arrival in arrivals)

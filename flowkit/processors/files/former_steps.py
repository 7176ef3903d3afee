"""The state that a source left behind when it was given another name."""

import contextlib
from collections.abc import Collection, Iterator

from flowkit import Session
from flowkit.session.state import State, StoredValues

RENAMED = "Carrying on where step %r stopped, which read the same files and is gone from the flow."


def former_states(session: Session, steps: Collection[str]) -> Iterator[tuple[str, State]]:
    """The name and the state, to be read only, of each step that is not among the flow's steps."""
    with contextlib.closing(session.new_reader()) as reader:
        for scope in reader.steps_with_state():
            if scope not in steps:
                yield scope, State(StoredValues(reader, scope))

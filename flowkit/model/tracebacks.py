"""A batch stores one traceback, though each of its FlowFiles has an error of its own."""

from itertools import takewhile

_HEADING = "Traceback (most recent call last):"
LONGEST_MESSAGE = 2000
"""Of `error.message`."""


def frames_only(traceback: str) -> str:
    """Where the last exception was raised, without its message or its causes."""
    _, heading, rest = f"\n{traceback}".rpartition(f"\n{_HEADING}\n")
    frames = takewhile(lambda line: line.startswith(" "), rest.split("\n") if heading else ())
    return "\n".join([_HEADING, *frames])


def own_traceback(stored: str | None, message: str | None) -> str | None:
    """The batch's traceback if it tells of this FlowFile's `error.message`, or else its frames with that message."""
    if not (stored and message and _HEADING in stored):
        return stored
    # The traceback may give the exception's module or name where the message does not.
    ending = message.rstrip() + "\n" * (len(message) < LONGEST_MESSAGE)
    if any(before + ending in f"{stored}\n" for before in ("\n", ".", ": ")):
        return stored
    return f"{frames_only(stored)}\n{message}"

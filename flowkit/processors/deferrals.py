"""Telling a mail server that puts off every message from one that puts off only some."""

from flowkit import Context, FlowFile, Session, Unavailable

_PATIENCE = 45.0
"""Longer than a drain waits: sending a FlowFile to the back of the queue counts as progress."""
_MOST_REMEMBERED = 10_000


class Deferrals:
    """A message that is put off lets the others go first. If the server takes one of them, the message is at fault.

    If it takes none, the step waits, and now and then gives all of them another turn.
    """

    def __init__(self) -> None:
        self._sent = 0
        self._sent_before: dict[int, int] = {}
        """How many had been sent when each FlowFile was first put off."""
        self._moved_back: set[int] = set()
        self._last_move = 0.0
        self._rounds = 0

    def sent(self, flowfile: FlowFile) -> None:
        self._sent += 1
        self._sent_before.pop(flowfile.number, None)
        self._moved_back.clear()

    def put_off(self, session: Session, context: Context, flowfile: FlowFile, error: Exception) -> None:
        if len(self._sent_before) > _MOST_REMEMBERED:
            self._sent_before.clear()
        if self._moved_back and context.now() > self._last_move + _PATIENCE:
            self._moved_back.clear()
            self._rounds += 1
        if self._sent_before.setdefault(flowfile.number, self._sent) < self._sent:
            session.fail(flowfile, error)
        elif flowfile.number in self._moved_back or len(self._moved_back) >= _MOST_REMEMBERED:
            session.fail(flowfile, Unavailable(str(error)))
        else:
            self._moved_back.add(flowfile.number)
            self._last_move = context.now()
            # A queue with priorities lets others pass only during a penalty, which is too short for a slow server.
            session.transfer(session.penalize(flowfile) if self._rounds % 2 else flowfile)

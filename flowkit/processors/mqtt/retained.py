"""Telling a retained message that is news from one that a subscription brings again."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from xxhash import xxh3_128_digest

from flowkit import Session
from flowkit.processors.mqtt.inbox import Received

_MOST_RECENT = 10_000


class LastValues:
    """A digest of each topic's last message. Where one is missing, a message is repeated and never lost.

    A message that arrives live does not say whether it is retained. So only topics that are known to have one are in
    the state, with the digests of their last message and their last retained one. The latest of the other topics are
    in memory, and are saved at a stop.
    """

    def __init__(self) -> None:
        self._recent: dict[str, bytes] = {}

    def news(self, session: Session, broker: str, messages: Sequence[Received], *, resumed: bool) -> list[Received]:
        """All but the retained messages that the step has had."""
        state = session.state
        if "recent" in state:
            # After a crash, the saved ones would be out of date.
            self._recent = state.pop("recent")
        # A store may have this mark in place of digests: its session has had every retained message.
        has_all = "caught_up_with" in state
        live: dict[str, Received] = {}
        news = []
        for message in messages:
            if not message.is_retained:
                live[message.topic] = message
                news.append(message)
                continue
            topic, digest = message.topic, _digest(broker, message)
            last, last_retained = state.get(_key(topic)) or (self._recent.pop(topic, None), None)
            if topic in live:
                last = _digest(broker, live.pop(topic))
            # A session keeps QoS 1 messages. Had the value changed and come back, it would be the last one.
            if not (has_all or digest == last or (resumed and message.qos and digest == last_retained)):
                news.append(message)
            state[_key(topic)] = digest, digest
        session.on_rollback(partial(self._forget, list(live)))
        self._forget(list(live))
        for topic, message in live.items():
            if not (known := state.get(_key(topic))):
                self._recent[topic] = _digest(broker, message)
            elif message.payload:
                state[_key(topic)] = _digest(broker, message), known[1]
            else:  # An empty message is how a retained one is deleted.
                del state[_key(topic)]
        self._forget(list(islice(self._recent, max(0, len(self._recent) - _MOST_RECENT))))
        return news

    def save(self, session: Session) -> None:
        if self._recent:
            session.state["recent"] = dict(self._recent)

    def _forget(self, topics: list[str]) -> None:
        for topic in topics:
            self._recent.pop(topic, None)


def _key(topic: str) -> str:
    return f"retained/{topic}"


def _digest(broker: str, message: Received) -> bytes:
    return xxh3_128_digest(ascii([broker, *message.user_properties]).encode() + message.payload)

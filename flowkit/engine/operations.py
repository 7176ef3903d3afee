"""What an operator does to waiting FlowFiles. The same code serves a running engine and a stopped one."""

import re
from collections.abc import AsyncIterator

import msgspec
from xxhash import xxh3_64_hexdigest

from flowkit.engine.ledger import Ledger
from flowkit.engine.queue import Portion
from flowkit.model.batch import Batch
from flowkit.model.errors import OperationError as OperationError
from flowkit.model.errors import did_you_mean
from flowkit.model.identity import Uuids
from flowkit.session.outcome import Action, Outcome, Output
from flowkit.session.routing import ERROR_ATTRIBUTES
from flowkit.store.codec import members_of, span
from flowkit.store.schema import Lane

_PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|[0-9a-f-]{36}|\d+""")


class Selection(msgspec.Struct, kw_only=True):
    """Which FlowFiles a request is about. All conditions must hold."""

    held: bool = True
    """Include the held, and those that wait for a step that is gone."""
    queued: bool = False
    step: str | None = None
    flowfiles: list[str] = []
    """Uuids or file names."""
    error: str | None = None
    """Text that `error.message` contains."""
    group: str | None = None
    """One of `error_groups`."""

    def covers(self, step: str, *, stranded: bool) -> bool:
        return (self.held if stranded else self.queued) and self.step in (None, step)

    def mask(self, batch: Batch, uuids: Uuids) -> int:
        mask = span(0, len(batch))
        if self.flowfiles:
            names, numbers = set(self.flowfiles), {uuids.number(text) for text in self.flowfiles}
            rows = zip(batch.numbers, batch.column("filename"), strict=True)
            mask &= sum(1 << i for i, (number, name) in enumerate(rows) if number in numbers or name in names)
        if self.error is not None:
            mask &= sum(1 << i for i, text in enumerate(batch.column("error.message")) if self.error in (text or ""))
        if self.group is not None:
            mask &= sum(1 << i for i, group in enumerate(error_groups(batch)) if group == self.group)
        return mask


def error_groups(batch: Batch) -> list[str]:
    """For each FlowFile, a key that is equal where errors differ only in numbers, quoted text and the file's name."""
    rows = zip(batch.column("error.message"), batch.column("filename"), strict=True)
    # A name with no extension may be any word of the message.
    texts = [(text or "").replace(name, "") if name and "." in name else text or "" for text, name in rows]
    keys = {text: xxh3_64_hexdigest(_PARTICULARS.sub("", text).encode(errors="replace")) for text in set(texts)}
    return [keys[text] for text in texts]


class Retry(msgspec.Struct, tag=True):
    """Give FlowFiles to their step afresh, or to another. A penalty ends at once."""

    selection: Selection
    to: str | None = None


class Purge(msgspec.Struct, tag=True):
    """Drop FlowFiles on purpose. Those that a trigger has in hand are left alone."""

    selection: Selection


async def carry_out(ledger: Ledger, request: Retry | Purge) -> int:
    """Give the number of FlowFiles that it changed, once that is on the disk."""
    if isinstance(request, Retry):
        await _check_targets(ledger, request)
    count, unreadable = 0, None
    async for portion in _portions(ledger, request.selection):
        damage = portion.parcel.damage
        if isinstance(request, Purge):
            ledger.discard([portion], Action.PURGED)
        elif damage and not damage.can_retry:
            unreadable = damage
            continue
        elif request.to or portion.window.lane in (Lane.HELD, Lane.DELAYED):
            _retry(ledger, portion, request.to or portion.queue.edge.step)
        else:
            continue
        count += portion.mask.bit_count()
    if unreadable and not count:
        raise OperationError(
            f"A FlowFile that cannot be read cannot be retried. {unreadable.message} "
            "`flowkit queue export DIR` saves what is left, and `flowkit queue purge` drops it."
        )
    await ledger.all_synced()
    return count


def check_consumer(ledger: Ledger, step: str) -> None:
    if step not in ledger.consumers:
        hint = did_you_mean(step, ledger.consumers)
        raise OperationError(f"No step named {step!r} takes input.{hint} {_consumers(ledger)}")


def _consumers(ledger: Ledger) -> str:
    return f"Steps that take input: {', '.join(ledger.consumers)}."


async def _check_targets(ledger: Ledger, request: Retry) -> None:
    if request.to is not None:
        check_consumer(ledger, request.to)
        return
    gone = {portion.queue.edge.step async for portion in _portions(ledger, request.selection, gone_only=True)}
    if gone:
        step = min(gone)
        raise OperationError(
            f"Step {step!r} is gone or takes no input, so its FlowFiles need a new one: "
            f"pass --step {step} --to STEP. {_consumers(ledger)}"
        )


async def _portions(ledger: Ledger, selection: Selection, *, gone_only: bool = False) -> AsyncIterator[Portion]:
    # What arrives from here on is left alone, or a retry that fails again would be retried for ever.
    last_id = ledger.last_id
    for queue in list(ledger.queues.values()):
        gone = queue.edge.step not in ledger.consumers
        for lane, window in queue.lanes.items():
            if not window.count or (gone_only and not gone) or (lane is Lane.PARKED and not gone):
                continue
            if selection.covers(queue.edge.step, stranded=ledger.is_stranded(queue, lane)):
                async for parcel in window.each_parcel(last_id):
                    if mask := parcel.free & selection.mask(parcel.batch, ledger.place.files.uuids):
                        yield Portion(queue, window, parcel, mask)


def _retry(ledger: Ledger, portion: Portion, step: str) -> None:
    edge, parcel = portion.queue.edge, portion.parcel
    batch = members_of(parcel.batch, portion.mask)
    if portion.window.lane is Lane.HELD or parcel.damage:
        batch = batch.with_attributes(dict.fromkeys(ERROR_ATTRIBUTES))
    # A checkpoint means something only to the step that made it.
    position = parcel.position if step == edge.step else None
    output = Output(batch=batch, action=Action.RETRIED, edge=edge._replace(step=step), position=position)
    ledger.record(edge.step, [portion], Outcome(outputs=[output]))

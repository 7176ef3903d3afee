"""The client id by which a broker knows a step's session."""

import contextlib
import hashlib
from pathlib import Path

from flowkit import Context, Session
from flowkit.model.errors import DamagedContent, StoreError
from flowkit.session.state import State, StoredValues
from flowkit.store.place import DATABASE, Place
from flowkit.store.reader import Reader


def own_client_id(session: Session, context: Context) -> str:
    """The session follows a store that is moved or restored, but stays with one that is copied."""
    with contextlib.closing(session.new_reader()) as reader:
        folder, store_id = reader.place.folder, reader.place.files.store_id
    here = str(folder.resolve()) if folder else ""
    client_id: str
    client_id, there = record = session.state.get("client") or (_derived(f"{store_id}/{context.name}"), here)
    if there != here and _is_still_in(Path(there), Path(here), context.name, record):
        context.log.warning(
            "This store is a copy of %s, which keeps its session at the broker. This one begins its own. "
            "To take that session over instead, give the step client_id=%r.",
            there,
            client_id,
        )
        client_id = _derived(f"{client_id}/{here}")
    session.state["client"] = client_id, here
    return client_id


def _is_still_in(there: Path, here: Path, step: str, record: object) -> bool:
    try:
        if (there / DATABASE).samefile(here / DATABASE):
            return False
        with contextlib.closing(Reader(Place(there))) as reader:
            return bool(State(StoredValues(reader, step)).get("client") == record)
    except (OSError, StoreError, DamagedContent):
        return False


def _derived(identity: str) -> str:
    """23 letters and digits, which every broker must accept."""
    return f"flowkit{hashlib.sha256(identity.encode()).hexdigest()[:16]}"

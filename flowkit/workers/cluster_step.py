"""Running a step on a cluster."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from flowkit.connections.services import ServiceName
from flowkit.model.errors import FlowError
from flowkit.model.processor import Processor
from flowkit.session.context import Plan
from flowkit.session.outcome import Job, Outcome
from flowkit.session.work import Superseded
from flowkit.store.content import ContentFiles
from flowkit.store.place import Place
from flowkit.workers.cluster import Cluster, ClusterUnavailable, is_private
from flowkit.workers.far import FarLink, import_from_parent
from flowkit.workers.far_store import FarFiles, FarPlace, FarReader, Luggage, StoreService
from flowkit.workers.local import LocalWorker
from flowkit.workers.process import ProcessDied, Surroundings
from flowkit.workers.remote import ProcessWorker, Resident
from flowkit.workers.tunnel import FILE_DATABASES, USE_TLS, ClusterProcess, WorkerDied, spells_secret
from flowkit.workers.worker import Deliver

_ON_LOCAL_FILES = {"FetchFile", "FolderSource", "LookupFile", "PutFile", "TailFile"}
_RESTART_PATIENCE = 20.0


def check_step(processor: Processor, shipped: bytes, cluster: Cluster) -> None:
    """Raises FlowError if the step cannot work on this cluster."""
    faults = [
        f"cannot run on a cluster, whose workers do not see this machine's files: {reason}. Remove workers=."
        for reason in _local_files(processor)
    ]
    if not is_private(cluster.address) and spells_secret(shipped):
        faults.append(f"holds a secret, {USE_TLS}")
    if faults:
        raise FlowError([processor.problem(fault) for fault in faults])


def _local_files(processor: Processor) -> Iterator[str]:
    if _works_on_files(processor):
        yield "files are what it works on"
        return
    for name in type(processor).model_fields:
        value = getattr(processor, name, None)
        if isinstance(inner := getattr(value, "__dict__", {}).get("connection"), ServiceName):  # A LookupTable's
            value = inner
        # A script travels with the step.
        is_file = isinstance(value, PurePath) and not (value.suffix == ".py" and Path(value).is_file())
        if is_file or (isinstance(value, ServiceName) and value.startswith(FILE_DATABASES) and "://" in value):
            yield f"{name}= names {str(value)!r}"
        elif _works_on_files(value):
            yield f"{name}= is a file"


def _works_on_files(thing: object) -> bool:
    return any(
        base.__name__ in _ON_LOCAL_FILES and base.__module__.startswith("flowkit.") for base in type(thing).__mro__
    )


class ClusterWorker(ProcessWorker):
    """Its process lives on a Dask worker, and has the store served to it."""

    _process: ClusterProcess
    _new_process: Callable[[], ClusterProcess]

    def __init__(
        self,
        cluster: Cluster,
        shipped: bytes,
        plan: Plan,
        place: Place,
        surroundings: Surroundings,
        on_idle_death: Callable[[ProcessDied], None],
    ) -> None:
        def ended_idle(death: ProcessDied) -> None:
            if not isinstance(self._process.loss, ClusterUnavailable):
                on_idle_death(self._process.loss or death)
            elif not plan.has_input:
                plan.wake()  # Its next job finds out, and says so.

        self._store = StoreService(place)
        listeners: dict[str, Any] = {"wake": plan.wake, "follow": plan.follow, "idle_death": ended_idle}
        listeners |= self._store.listeners
        self._new_process = partial(ClusterProcess, cluster, surroundings, listeners, self._store.services)
        self._plan, self._opening = plan, (_FarResident, shipped, place.files)
        self._process, self._started = self._new_process(), False

    async def start(self) -> None:
        # A FlowFile that kills the only Dask worker is found only if its job waits for that to come back.
        deadline = time.monotonic() + _RESTART_PATIENCE * isinstance(self._process.loss, WorkerDied)
        while True:
            try:
                return await super().start()
            except (ClusterUnavailable, WorkerDied) as error:
                if time.monotonic() >= deadline or self._plan.stopping.is_set():
                    raise ClusterUnavailable(error.failure.message) from None
            await asyncio.sleep(0.25)

    async def run(self, job: Job, deliver: Deliver) -> Outcome:
        async def deliver_written(outcome: Outcome) -> bool:
            self._store.check_writes()
            return await deliver(outcome)

        luggage = self._store.luggage(job)
        outcome: Outcome | None = await self._process.call(
            "run_with", luggage, job, self._clock_offset(), answer=deliver_written
        )
        if outcome is None:
            raise Superseded
        self._store.check_writes()
        return outcome

    async def conclude(self, *, committed: bool) -> None:
        with contextlib.suppress(ClusterUnavailable):
            await super().conclude(committed=committed)

    def close(self) -> None:
        super().close()
        self._store.close()


class _FarResident(Resident):
    def __init__(self, link: FarLink, shipped: bytes, files: ContentFiles) -> None:
        self._files = FarFiles(link, files)
        import_from_parent(link)
        super().__init__(link, shipped, Path(files.folder))

    def _new_worker(self, processor: Processor, plan: Plan, folder: Path) -> LocalWorker:
        return LocalWorker(processor, plan, FarPlace(self._files), None, FarReader)

    async def run_with(self, luggage: Luggage, job: Job, offset: float) -> Outcome | None:
        self._files.receive(job, luggage)
        return await self.run(job, offset)

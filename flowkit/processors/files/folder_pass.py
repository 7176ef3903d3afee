"""One pass over a folder: first a look at each file, and then the new ones, oldest first."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from flowkit.processors.files.folder_scan import Found
from flowkit.processors.files.markers import Marker
from flowkit.processors.files.settling import Settling, version_of
from flowkit.processors.files.taken_files import signature_of
from flowkit.processors.files.writers import Volumes


class Candidate(NamedTuple):
    modified: int
    path: str
    version: int
    marker: Marker | None
    settling_since: float | None
    """When it was first seen, if it has yet to settle and only keeps its place in the line."""


class FolderPass:
    def __init__(self, root: str, files: Iterator[Found], settling: Settling) -> None:
        self.files = files
        """Those that have not been looked at."""
        self.volumes = Volumes()
        self._root = root
        self._settling = settling
        self._line: list[Candidate] = []
        self._is_sorted = False
        self._markers: set[str] = set()
        self._older_seen: float | None = None

    def add(self, path: str, status: os.stat_result, marker: Found | None, now: float) -> None:
        """Put a new or changed file in the line, if it has settled or is about to. Its marker must settle too."""
        stamp = version = version_of(status)
        changed = status.st_ctime
        if marker:
            self._markers.add(marker[0])
            stamp, changed = hash((version, version_of(marker[1]))), max(changed, marker[1].st_ctime)
        # A writer can set the time of modification, and a server has a clock of its own.
        quiet_since = min(changed, now) if self.volumes.is_local(self._root + path, status) else now
        since = None
        if self._settling.is_settled(path, stamp, now, quiet_since) or (
            (since := self._settling.calm_since(path)) is not None
        ):
            voucher = (marker[0], signature_of(marker[1])) if marker else None
            self._line.append(Candidate(status.st_mtime_ns, path, version, voucher, since))

    def next_file(self, now: float) -> Candidate | None:
        """The oldest settled file that need not wait for an older one. Call it once all have been looked at."""
        if not self._is_sorted:
            self._line.sort(reverse=True)
            self._is_sorted = True
        while self._line:
            file = self._line.pop()
            if file.path in self._markers:
                self._settling.forget(file.path)
            elif file.settling_since is not None:
                self.hold_line(file.settling_since)
            elif self._older_seen is None or not self._settling.waits_in_line(file.path, now, self._older_seen):
                return file
        return None

    def hold_line(self, since: float) -> None:
        """Have the younger files wait for one that was first seen then."""
        self._older_seen = since if self._older_seen is None else min(self._older_seen, since)

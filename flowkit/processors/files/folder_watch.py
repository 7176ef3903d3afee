"""Hints from the operating system that files have changed. They may be late or missing: scanning is the truth."""

import logging
import threading
from collections.abc import Callable

_MOST_HINTS = 20_000


class FolderWatch:
    """Collects changed paths in a thread, and calls `wake` when there are some."""

    def __init__(
        self, root: str, wake: Callable[[], None], log: logging.Logger, ignored: str, *, recursive: bool
    ) -> None:
        """Names that end in `ignored` are no news."""
        self._ignored = ignored
        self._root = root
        self._wake = wake
        self._log = log
        self._recursive = recursive
        self._lock = threading.Lock()
        self._changed: set[str] | None = set()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="flowkit-watch", daemon=True)
        self._thread.start()

    def take(self) -> set[str] | None:
        """The relative paths that changed since the last call, or None if anything may have."""
        with self._lock:
            changed, self._changed = self._changed, set()
        return changed

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _run(self) -> None:
        import watchfiles

        batches = watchfiles.watch(
            self._root,
            watch_filter=lambda change, path: (
                change != watchfiles.Change.deleted and path.startswith(self._root) and not path.endswith(self._ignored)
            ),
            debounce=200,
            stop_event=self._stop,
            rust_timeout=500,
            yield_on_timeout=True,
            recursive=self._recursive,
            ignore_permission_denied=True,
        )
        # It logs every batch of changes at INFO.
        logging.getLogger("watchfiles.main").setLevel(logging.WARNING)
        try:
            for index, changes in enumerate(batches):
                if not index:
                    # Files may have arrived before the watch was in place.
                    self._note(None)
                elif changes:
                    self._note({path.removeprefix(self._root) for _, path in changes})
        except (OSError, RuntimeError) as error:
            self._log.warning("Cannot watch %s, so new files wait for the next scan: %s", self._root, error)

    def _note(self, paths: set[str] | None) -> None:
        with self._lock:
            if paths is None or self._changed is None or len(self._changed) > _MOST_HINTS:
                self._changed = None
            else:
                self._changed |= paths
        self._wake()

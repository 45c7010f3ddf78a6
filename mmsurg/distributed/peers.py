"""What ranks tell each other outside collective calls, which time out and carry no errors."""

import atexit
import os
import sys
import time
from contextlib import suppress
from datetime import timedelta
from threading import Event, Thread

from torch.distributed import TCPStore, is_torchelastic_launched

_FAILURE, _HEARD = "mmsurg/failure", "mmsurg/heard"
_POLL_SECONDS, _SECONDS_TO_BE_HEARD = 0.5, 5
_FOR_EVER = timedelta(days=20)


class Peers:
    """This rank's line to the others, through the store at which they met."""

    def __init__(self, rank: int, count: int) -> None:
        self.rank, self.count, self._meetings = rank, count, 0
        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        # A connection serves one call at a time, and a meeting may take hours.
        self._store, self._watched = (TCPStore(*address, wait_for_workers=False) for _ in range(2))
        self._launcher = os.getppid() if is_torchelastic_launched() else None
        self._is_over = Event()
        self._watcher = Thread(target=self._watch, daemon=True)
        self._watcher.start()
        atexit.register(self._stop_watching)

    def meet(self) -> None:
        """Wait for every rank to come here, however long that takes."""
        self._meetings += 1
        key = f"mmsurg/meeting{self._meetings}"
        if self._store.add(key, 1) == self.count:
            self._store.set(f"{key}/full", "1")
        self._store.wait([f"{key}/full"], _FOR_EVER)

    def fail(self, message: str) -> None:
        """Stop the others with this message, unless one of them has failed first."""
        self._stop_watching()
        with suppress(RuntimeError):
            self._store.compare_set(_FAILURE, "", f"Rank {self.rank} stopped: {message}")
            self._store.add(_HEARD, 1)
            self._wait_until_heard(self._store)

    def _watch(self) -> None:
        has_store = True
        while not self._is_over.wait(_POLL_SECONDS):
            if self._launcher not in (None, os.getppid()):
                # torchrun was killed. Left running, its ranks would keep their GPUs and locks.
                os._exit(1)
            try:
                if has_store and self._watched.check([_FAILURE]):
                    self._exit_with_failure()
            except RuntimeError:
                # The store goes away with rank 0, at the end of a good run too.
                has_store = False

    def _exit_with_failure(self) -> None:
        print(self._watched.get(_FAILURE).decode(), file=sys.stderr, flush=True)
        with suppress(RuntimeError):
            self._watched.add(_HEARD, 1)
            self._wait_until_heard(self._watched)
        # The main thread may be in a call that waits for the rank that failed.
        os._exit(1)

    def _wait_until_heard(self, store: TCPStore) -> None:
        deadline = time.monotonic() + _SECONDS_TO_BE_HEARD
        while store.add(_HEARD, 0) < self.count and time.monotonic() < deadline:
            time.sleep(0.02)

    def _stop_watching(self) -> None:
        self._is_over.set()
        self._watcher.join()

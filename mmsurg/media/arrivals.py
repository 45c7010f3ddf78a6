"""Reading a live source in a thread of its own, so that a slow model cannot hold it up."""

import os
import select
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack
from queue import SimpleQueue
from threading import Event, Thread

import av

_POLL_SECONDS = 0.05
_MOST_QUEUED_BYTES = 128 << 20
_PACKET_OVERHEAD_BYTES = 1000


class Tail:
    """A file or pipe for FFmpeg to read, which ends once no more data comes.

    Args:
        descriptor: The open file or pipe.
        patience: The seconds to wait for more data. A pipe gets at least 1.
        stop: Once it is set, reading ends.
    """

    def __init__(self, descriptor: int, patience: float, stop: Event) -> None:
        self.descriptor, self.stop, self._has_ended = descriptor, stop, False
        self._is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        # A pipe tells when it has ended, and is often empty for a moment before that.
        self.patience = patience if self._is_file else max(patience, 1)
        self.has_stalled = False

    def read(self, size: int) -> bytes:
        deadline = time.monotonic() + self.patience
        # FFmpeg asks again after the end.
        while not self._has_ended and not self.stop.is_set():
            if self._is_file or self._is_readable():
                if data := os.read(self.descriptor, size):
                    return data
                if not self._is_file:
                    break
            if time.monotonic() >= deadline:
                self.has_stalled = not self._is_file
                break
            if self._is_file:
                time.sleep(_POLL_SECONDS)
        self._has_ended = True
        return b""

    def _is_readable(self) -> bool:
        # Windows cannot wait on a pipe with a time limit.
        return os.name == "nt" or bool(select.select([self.descriptor], [], [], _POLL_SECONDS)[0])


class Arrivals:
    """A source's packets, in order, with how long the source took to give them.

    Only the time that is spent waiting for the source counts. It runs as the wall clock does for a
    live source, and hardly at all for a finished one, however slowly the packets are taken.

    Args:
        packets: Read in the new thread.
        resources: Closed by that thread, once `stop` is set and its last read has returned.
    """

    def __init__(self, packets: Iterator[av.Packet], resources: ExitStack, stop: Event) -> None:
        # When the newest packet came, and the last one that was taken.
        self.newest = self.taken = self.longest_wait = 0.0
        self.error: Exception | None = None
        self._queue = SimpleQueue[tuple[float, av.Packet] | None]()
        self._bytes_in = self._bytes_out = 0
        self._stop = stop
        self._thread = Thread(target=self._read, args=(packets, resources), daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[av.Packet]:
        while (item := self._queue.get()) is not None:
            self.taken, packet = item
            self._bytes_out += packet.size + _PACKET_OVERHEAD_BYTES
            yield packet

    @property
    def is_drained(self) -> bool:
        """Whether all that has come so far has been taken."""
        return self._bytes_in == self._bytes_out

    def close(self) -> None:
        self._stop.set()
        # A read from a quiet network cannot be broken off.
        self._thread.join(10 * _POLL_SECONDS)

    def _read(self, packets: Iterator[av.Packet], resources: ExitStack) -> None:
        with resources:
            start = time.monotonic()
            try:
                for packet in packets:
                    self.newest += (wait := time.monotonic() - start)
                    self.longest_wait = max(self.longest_wait, wait)
                    self._bytes_in += packet.size + _PACKET_OVERHEAD_BYTES
                    self._queue.put((self.newest, packet))
                    while self._is_full() and not self._stop.wait(_POLL_SECONDS):
                        pass
                    if self._stop.is_set():
                        break
                    start = time.monotonic()
            except Exception as error:
                self.error = error
            self.longest_wait = max(self.longest_wait, time.monotonic() - start)
            self._queue.put(None)
            self._stop.wait()

    def _is_full(self) -> bool:
        return self._bytes_in - self._bytes_out > _MOST_QUEUED_BYTES

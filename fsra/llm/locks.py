"""Locks between processes, so that no two buy the same reply or write the same journal.

A lock is one byte of an empty file, and the system frees it when its process dies. filelock needs
a file for each request, which slows a run of many calls.
"""

import errno
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

_TAKEN = (errno.EACCES, errno.EAGAIN, errno.EDEADLK)

if sys.platform == "win32":
    import msvcrt

    def _set_lock(file: int, place: int, locked: bool) -> None:
        os.lseek(file, place, os.SEEK_SET)
        msvcrt.locking(file, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
else:
    import fcntl

    def _set_lock(file: int, place: int, locked: bool) -> None:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, place)


class Locks:
    """Those of one file. Get it from `locks_in`: a process loses them if it closes any copy."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: int | None = None
        self._held: set[int] = set()  # the system does not keep a process's threads apart
        self._lock = threading.Lock()

    @contextmanager
    def claim(self, key: str) -> Iterator[bool]:
        """Lock a hexadecimal key for the block. Gives False if someone else has it."""
        place = int(key[:7], 16)  # if two keys share a place, one only waits for the other
        with self._lock:
            if is_ours := place not in self._held and self._tell_others(place, locked=True):
                self._held.add(place)
        try:
            yield is_ours
        finally:
            with self._lock:
                if is_ours:
                    self._held.remove(place)
                    self._tell_others(place, locked=False)
                if not self._held and self._file is not None:
                    os.close(self._file)
                    self._file = None

    def _tell_others(self, place: int, locked: bool) -> bool:
        try:
            if self._file is None:
                self._file = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
            _set_lock(self._file, place, locked)
        except OSError as error:
            # Where files cannot be locked, each process works for itself and the first write wins.
            return self._file is None or error.errno not in _TAKEN
        return True


_locks_of = cache(Locks)


def locks_in(folder: Path) -> Locks:
    """This process's one `Locks` for a folder."""
    return _locks_of(folder.resolve() / "claims")

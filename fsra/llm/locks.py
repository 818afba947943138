"""Claims on requests, so that two processes on one cache never buy the same reply.

A claim is a lock on one byte of an empty file. The system frees it when its process dies.
"""

import errno
import os
import sys
import threading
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


def _place(key: str) -> int:
    """If two keys share a place, one only waits for the other."""
    return int(key[:7], 16)


class Claims:
    """Get it from `claims_in`: a process's locks on a file all go when it closes any copy."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: int | None = None
        self._held: set[int] = set()  # the system does not keep a process's threads apart
        self._lock = threading.Lock()

    def take(self, key: str) -> bool:
        """Claim a request. Returns False if someone else is buying it."""
        place = _place(key)
        with self._lock:
            if place in self._held or not self._tell_others(place, locked=True):
                return False
            self._held.add(place)
            return True

    def release(self, key: str) -> None:
        place = _place(key)
        with self._lock:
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
            # Where files cannot be locked, each process buys for itself and the first write wins.
            return self._file is None or error.errno not in _TAKEN
        return True


@cache
def _claims(path: Path) -> Claims:
    return Claims(path)


def claims_in(folder: Path) -> Claims:
    return _claims(folder.resolve() / "claims")

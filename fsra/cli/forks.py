"""Start kernels as forks of one process that has already imported the libraries.

The imports and the recordings take longer to load than most notebooks take to run. The template
process loads them once and runs no cell, so one notebook's state can never reach another.
"""

import gc
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from fsra.errors import FsraError
from fsra.llm.store import Store
from fsra.study.file import load_study

_IMPORTED = (
    *("ipykernel.kernelapp", "ipykernel.debugger", "scipy.stats"),
    *("matplotlib.pyplot", "matplotlib.backends.backend_agg"),
    "pandas.plotting._matplotlib",
)
_ENV = {
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",  # a kernel would name it too late
    "OPENBLAS_NUM_THREADS": "1",  # each core has a kernel
    "PYDEVD_DISABLE_FILE_VALIDATION": "1",  # or the debugger warns as it is imported
}


class _Fork:
    """As much of a `subprocess.Popen` as Jupyter uses, for a process that is not our child."""

    stdin = stdout = stderr = None

    def __init__(self, pid: int) -> None:
        self.pid = pid

    def send_signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def poll(self) -> int | None:
        try:
            os.kill(self.pid, 0)
        except ProcessLookupError:
            return 0
        return None

    wait = poll  # Jupyter waits only once the process has ended


def _provisioner(template: Any) -> type:
    """The template reads a kernel's arguments, and answers with its process id."""
    from jupyter_client.provisioning import LocalProvisioner

    lock = threading.Lock()

    class Forking(LocalProvisioner):
        process: Any

        async def launch_kernel(self, cmd: list[str], **_: Any) -> Any:
            with lock, suppress(OSError, ValueError):
                template.stdin.write(f"{json.dumps(cmd[cmd.index('-f') :])}\n".encode())
                self.pid = self.pgid = pid = int(template.stdout.readline())
                self.process = _Fork(pid)
                return self.connection_info
            raise FsraError("No kernel could start. Name one notebook, to see why.")

    return Forking


@contextmanager
def forking(env: dict[str, str]) -> Iterator[type | None]:
    """Jupyter's provisioner for forks that have `env`. Only on Linux is forking safe."""
    if sys.platform != "linux":
        yield None
        return
    # With -P, no file in the user's folder is taken for a library.
    code = f"import sys; sys.path.append(sys.argv[1]); from {__name__} import serve; serve()"
    with subprocess.Popen(
        [sys.executable, "-P", "-c", code, str(Path(__file__).parents[2])],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env={**_ENV, **os.environ, **env},
        start_new_session=True,  # Ctrl-C is for the batch to handle
    ) as process:
        try:
            yield _provisioner(process)
        finally:
            process.kill()


def serve() -> None:
    """Be the template, until the batch's end of the pipe closes. Its kernels end with it."""
    requests, answers = os.fdopen(os.dup(0)), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    gc.set_threshold(50_000)  # a replay keeps most of what it makes
    for name in _IMPORTED:
        import_module(name)
    import_module("pandas").set_option("display.max_columns", 20)  # as when a kernel imports it
    with suppress(FsraError):  # a notebook will meet it again, and report it
        load_study("sample").market("SYN")
        Store().recorded  # noqa: B018
    gc.freeze()
    template = os.getpid()
    for request in requests:
        if not (pid := os.fork()):
            _be_kernel(json.loads(request), template)
        threading.Thread(target=os.waitpid, args=(pid, 0), daemon=True).start()  # or it lingers
        with suppress(BrokenPipeError):
            os.write(answers, b"%d\n" % pid)


def _be_kernel(arguments: list[str], template: int) -> None:
    from ipykernel.kernelapp import IPKernelApp

    try:
        os.setsid()
        IPKernelApp.launch_instance(arguments, parent_handle=template)
    finally:
        os._exit(0)  # a replay has nothing left to save, and freeing each object takes long

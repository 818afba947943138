"""Find notebooks, and execute them through papermill, each in a kernel of its own.

Imports and recordings take longer to load than most notebooks take to run. So a replay's kernels
are forks of one process, the template, which has loaded them and runs no cell. A kernel ends by
itself when its parent dies, so a killed batch leaves nothing running.
"""

import asyncio
import gc
import json
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fsra import errors, paths, progress
from fsra.errors import FsraError, InputError, unknown
from fsra.files import check_ours
from fsra.llm.batch import ENDS_WITH_CELL
from fsra.llm.store import Store
from fsra.report.plot import NO_IMAGES
from fsra.study.file import load_study

Plan = Mapping[Path, Mapping[str, Any]]  # each notebook's parameters
_EXECUTED = b'"input_path"'  # papermill records it in each copy
_MOST_WORKERS = 4  # more would only wait for the slowest notebook
_LONGEST_SOCKET_PATH = 100
_PRELOADED = (
    *("ipykernel.debugger", "scipy.stats"),
    *("matplotlib.pyplot", "matplotlib.backends.backend_agg", "pandas.plotting._matplotlib"),
)
_TEMPLATE_ENV = {
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",  # a kernel would name it too late
    "OPENBLAS_NUM_THREADS": "1",  # each core has a kernel
    "PYDEVD_DISABLE_FILE_VALIDATION": "1",  # or the debugger warns as it is imported
}


def every() -> list[Path]:
    """The kit's notebooks, in the order of their numbers."""
    return sorted(paths.NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))


def find(name: str) -> Path:
    """A notebook by its number, its name or its path."""
    if name.endswith(".ipynb") and Path(name).is_file():
        return Path(name).resolve()
    shipped = {path.stem: path for path in every()}
    for stem, path in shipped.items():
        number, _, words = stem.partition("_")
        if Path(name).stem in (stem, words) or name.zfill(2) == number:
            return path
    raise unknown("notebook", name, shipped)


def execute(planned: Plan, out: Path, *, is_replay: bool = False, images: bool = True) -> None:
    """Run each notebook with its parameters. None starts after one has failed.

    Args:
        planned: The notebooks, in the order in which they run.
        out: The folder under which their executed copies go.
        is_replay: Whether they may run side by side. Live ones share a cap, and a user's own may
            rely on each other.
        images: Whether plots are turned into images. Their figures are built in any case.
    """
    import papermill  # noqa: F401  (threads that import it together can deadlock)

    logging.getLogger("papermill").setLevel(logging.ERROR)
    copies = _copies(planned, out)
    env = {ENDS_WITH_CELL: "1"} | ({} if images else {NO_IMAGES: "1"})
    together = is_replay and len(planned) > 1
    workers = min(os.cpu_count() or 1, _MOST_WORKERS) if together else 1
    may_fork = together and sys.platform == "linux"  # elsewhere it is not safe
    with _template(env) if may_fork else nullcontext() as fork, ThreadPoolExecutor(workers) as pool:
        kernels, running = _Kernels(env, fork), []
        try:
            for path in [*planned][:: -1 if together else 1]:  # the slowest are listed last
                running.append(pool.submit(kernels.run, path, copies[path], planned[path]))
            _wait_for(running)
        except KeyboardInterrupt:  # it interrupts their cells, and a second kills them
            try:
                kernels.stop(at_once=False)
                print(f"\n{progress.FINISHING}", file=sys.stderr, flush=True)
                _wait_for(running)
            except KeyboardInterrupt:
                kernels.stop(at_once=True)
            raise
    for future in running:
        future.result()


def _copies(planned: Plan, out: Path) -> dict[Path, Path]:
    """Where each is saved with its outputs: never over a notebook that someone works in."""
    copies: dict[Path, Path] = {}
    try:
        (out / "notebooks").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"Cannot write to {out}: {error.strerror}. Choose another --out."
        raise InputError(message) from None
    for path in planned:
        if (copy := out / "notebooks" / path.name) in copies.values():
            raise InputError(f"Two notebooks are named {copy.name}. Run them with an --out each.")
        if copy.resolve() == path.resolve():
            raise InputError(f"{path} would be replaced by its own copy. Choose another --out.")
        check_ours(copy, _EXECUTED)
        copies[path] = copy
    return copies


def _wait_for(running: list[Any]) -> None:
    while wait(running, progress.WAKE_EVERY).not_done:  # on Windows, Ctrl-C waits for its end
        pass


class _Kernels:
    """The kernels of one batch, each of which a thread watches. `fork`, if given, starts them."""

    def __init__(self, env: dict[str, str], fork: Callable[[list[str]], int] | None) -> None:
        self._env, self._fork = env, fork
        self._managers: list[Any] = []
        self._failed = self._interrupted = False

    def run(self, notebook: Path, copy: Path, parameters: Mapping[str, Any]) -> None:
        import papermill
        from nbclient.exceptions import DeadKernelError

        if self._failed or self._interrupted:
            return
        print(f"Running {notebook.stem}\n", end="", file=sys.stderr, flush=True)  # in one write
        try:
            with TemporaryDirectory(prefix="fsra-") as folder:
                papermill.execute_notebook(
                    # papermill takes a path for a template.
                    *(str(own).replace("{", "{{").replace("}", "}}") for own in (notebook, copy)),
                    dict(parameters),
                    kernel_name="python3",
                    progress_bar=False,
                    request_save_on_cell_execute=False,
                    log_output=True,
                    stderr_file=sys.stderr,
                    extra_arguments=["--IPKernelApp.log_level=CRITICAL"],
                    kernel_manager_class=self._manager_class(folder),
                    on_cell_start=self._before_cell,
                )
        except Exception as error:
            self._failed = True
            if isinstance(error, DeadKernelError):
                why = "its kernel died, as when memory runs out. Close other programs."
            elif not isinstance(error, papermill.PapermillExecutionError):
                raise
            elif hasattr(errors, error.ename):
                why = error.evalue
            else:
                why = f"it failed with {error.ename}: {error.evalue}. See {copy}."
            raise FsraError(f"{notebook.stem}: {why}") from None

    def stop(self, at_once: bool) -> None:
        """Interrupt each kernel's cell, or kill the kernel."""
        self._interrupted = True
        for process in filter(None, [manager.provisioner for manager in self._managers]):
            with suppress(ProcessLookupError):
                asyncio.run(process.kill() if at_once else process.send_signal(signal.SIGINT))

    def _before_cell(self, **_: Any) -> None:
        if self._interrupted:
            raise InterruptedError

    def _manager_class(self, folder: str) -> type:
        from jupyter_client.kernelspec import KernelSpec
        from jupyter_client.manager import AsyncKernelManager
        from jupyter_client.provisioning import LocalProvisioner

        managers, fork = self._managers, self._fork
        # The kernel that is named python3 may be another Python, which lacks the kit.
        launch = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        # Socket files where there are any, since kernels that start together can pick one port.
        usable = os.name == "posix" and len(os.fsencode(folder)) < _LONGEST_SOCKET_PATH - 4
        sockets = {"transport": "ipc", "ip": f"{folder}/k"} if usable else {}

        class Forking(LocalProvisioner):
            process: Any

            async def launch_kernel(self, cmd: list[str], **_: Any) -> Any:
                assert fork
                self.pid = self.pgid = pid = fork(cmd[cmd.index("-f") :])
                self.process = _Fork(pid)
                return self.connection_info

        class Manager(AsyncKernelManager):
            kernel_spec = KernelSpec(argv=launch, language="python", env=self._env)

            def __init__(self, **settings: Any) -> None:
                super().__init__(**settings, **sockets)
                if fork:
                    self.provisioner = Forking(kernel_spec=self.kernel_spec, parent=self)
                managers.append(self)

        return Manager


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


@contextmanager
def _template(env: dict[str, str]) -> Iterator[Callable[[list[str]], int]]:
    """Start it. It gives a function from a kernel's arguments to the id of its new process."""
    # With -P, no file in the user's folder is taken for a library.
    code = f"import sys; sys.path.append(sys.argv[1]); from {__name__} import _serve; _serve()"
    process: Any = subprocess.Popen(
        [sys.executable, "-P", "-c", code, str(Path(__file__).parents[2])],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env={**_TEMPLATE_ENV, **os.environ, **env},
        start_new_session=True,  # Ctrl-C is for the batch to handle
    )
    lock = threading.Lock()

    def fork(arguments: list[str]) -> int:
        with lock, suppress(OSError, ValueError):
            process.stdin.write(f"{json.dumps(arguments)}\n".encode())
            return int(process.stdout.readline())
        raise FsraError("No kernel could start. Name one notebook, to see why.")

    with process:
        try:
            yield fork
        finally:
            process.kill()


def _serve() -> None:
    """Be the template, until the batch's end of the pipe closes. Its kernels end with it."""
    requests, answers = os.fdopen(os.dup(0)), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    gc.set_threshold(50_000)  # a replay keeps most of what it makes
    kernel = import_module("ipykernel.kernelapp").IPKernelApp
    for name in _PRELOADED:
        import_module(name)
    import_module("pandas").set_option("display.max_columns", 20)  # as when a kernel imports it
    with suppress(FsraError):  # a notebook will meet it again, and report it
        load_study("sample").market("SYN")
        Store().recorded  # noqa: B018
    gc.freeze()
    template = os.getpid()
    for request in requests:
        if not (pid := os.fork()):
            try:
                os.setsid()
                kernel.launch_instance(json.loads(request), parent_handle=template)
            finally:
                os._exit(0)  # a replay has nothing left to save, and freeing each object takes long
        threading.Thread(target=os.waitpid, args=(pid, 0), daemon=True).start()  # or it lingers
        with suppress(BrokenPipeError):
            os.write(answers, b"%d\n" % pid)

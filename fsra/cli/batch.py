"""Execute a plan's notebooks through papermill, one after another or side by side.

Each notebook has a kernel of its own, and a thread here that watches it. A kernel ends by itself
when this process dies, so a killed batch leaves nothing running.
"""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from fsra import errors, progress
from fsra.cli.forks import forking
from fsra.cli.notebooks import Plan, is_replay
from fsra.errors import FsraError, InputError
from fsra.files import check_ours
from fsra.llm.batch import ENDS_WITH_CELL
from fsra.report.plot import NO_IMAGES

EXECUTED = b'"input_path"'  # papermill records it in each copy
_MOST_WORKERS = 4  # more would only wait for the slowest notebook
_LONGEST_SOCKET_PATH = 100


class _Task(NamedTuple):
    notebook: Path
    copy: Path  # where it is saved with its outputs
    parameters: dict[str, Any]


def execute(planned: Plan, out: Path, options: Mapping[str, Any], images: bool = True) -> None:
    """Run each notebook. Its tables, figures and executed copy go to `out`.

    A replay of the kit's notebooks runs one on each core. Others run one by one in their order,
    since live ones share a cap and a user's own may rely on each other.

    Args:
        planned: From `notebooks.plan`.
        out: The folder to write to.
        options: More arguments for each notebook's lab.
        images: Whether plots are turned into images. Their figures are built in any case.
    """
    try:
        (out / "notebooks").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write to {out}: {error.strerror}. Choose another --out."
        ) from None
    _check_replaceable(out)
    tasks: dict[Path, _Task] = {}
    for path, values in planned.items():
        ours = {"out": str(out), "options": {**values.get("options", {}), **options}}
        copy = out / "notebooks" / path.name
        if copy in tasks:
            raise InputError(f"Two notebooks are named {copy.name}. Run them with an --out each.")
        if copy.resolve() == path.resolve():
            raise InputError(f"{path} would be replaced by its own copy. Choose another --out.")
        check_ours(copy, EXECUTED)  # and never replace a notebook that someone works in
        tasks[copy] = _Task(path, copy, {name: ours.get(name, own) for name, own in values.items()})
    env = {ENDS_WITH_CELL: "1"} | ({} if images else {NO_IMAGES: "1"})
    if len(tasks) == 1 or not is_replay(planned):
        return _Kernels(env).run(tasks.values(), workers=1)
    with forking(env) as provisioner:  # the slowest notebooks are listed last
        workers = min(os.cpu_count() or 1, _MOST_WORKERS)
        _Kernels(env, provisioner).run(reversed(tasks.values()), workers)


def _check_replaceable(out: Path) -> None:
    """On Windows, a table that is open in Excel cannot be replaced. Say so before the work."""
    for table in out.glob("*.csv"):
        try:
            table.open("ab").close()
        except PermissionError:
            raise InputError(
                f"Cannot replace {table}. Close it if it is open in a spreadsheet, or choose "
                "another --out."
            ) from None


@contextmanager
def _connection() -> Iterator[dict[str, str]]:
    """Socket files where there are any, since kernels that start together can pick one port."""
    with TemporaryDirectory(prefix="fsra-") as folder:
        usable = os.name == "posix" and len(os.fsencode(folder)) < _LONGEST_SOCKET_PATH - 4
        yield {"transport": "ipc", "ip": f"{folder}/k"} if usable else {}


class _Kernels:
    """The kernels of one batch. Their provisioner, if any, forks them."""

    def __init__(self, env: dict[str, str], provisioner: type | None = None) -> None:
        self._env, self._provisioner = env, provisioner
        self._managers: list[Any] = []
        self._failed = self._interrupted = False

    def run(self, tasks: Iterable[_Task], workers: int) -> None:
        """None starts after a failure. Ctrl-C interrupts their cells, and a second kills them."""
        import papermill  # noqa: F401  (threads that import it together can deadlock)

        logging.getLogger("papermill").setLevel(logging.ERROR)
        with ThreadPoolExecutor(workers) as pool:
            running: list[Future[None]] = []
            try:
                running += (pool.submit(self._unless_stopped, task) for task in tasks)
                _wait_for(running)
            except KeyboardInterrupt:
                try:
                    self._stop(at_once=False)
                    print(f"\n{progress.FINISHING}", file=sys.stderr, flush=True)
                    _wait_for(running)
                except KeyboardInterrupt:
                    self._stop(at_once=True)
                raise
        for future in running:
            future.result()

    def _unless_stopped(self, task: _Task) -> None:
        try:
            if not (self._failed or self._interrupted):
                self._execute(task)
        except BaseException:
            self._failed = True
            raise

    def _manager_class(self, connection: dict[str, str]) -> type:
        from jupyter_client.kernelspec import KernelSpec
        from jupyter_client.manager import AsyncKernelManager

        managers, provisioner = self._managers, self._provisioner
        # The kernel that is named python3 may be another Python, which lacks the kit.
        launch = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        this_python = KernelSpec(argv=launch, language="python", env=self._env)

        class Manager(AsyncKernelManager):
            kernel_spec = this_python

            def __init__(self, **settings: Any) -> None:
                super().__init__(**settings, **connection)
                if provisioner:
                    self.provisioner = provisioner(kernel_spec=this_python, parent=self)
                managers.append(self)

        return Manager

    def _before_cell(self, **_: Any) -> None:
        if self._interrupted:
            raise InterruptedError

    def _execute(self, task: _Task) -> None:
        import papermill
        from nbclient.exceptions import DeadKernelError

        name = task.notebook.stem
        print(f"Running {name}\n", end="", file=sys.stderr, flush=True)  # one write, for threads
        try:
            with _connection() as connection:
                papermill.execute_notebook(
                    _literal(task.notebook),
                    _literal(task.copy),
                    task.parameters,
                    kernel_name="python3",
                    progress_bar=False,
                    request_save_on_cell_execute=False,
                    log_output=True,
                    stderr_file=sys.stderr,
                    extra_arguments=["--IPKernelApp.log_level=CRITICAL"],
                    kernel_manager_class=self._manager_class(connection),
                    on_cell_start=self._before_cell,
                )
        except DeadKernelError:
            raise FsraError(
                f"{name}: its kernel died, as when memory runs out. Close other programs, or run "
                "fewer notebooks at a time."
            ) from None
        except papermill.PapermillExecutionError as error:
            if hasattr(errors, error.ename):
                raise FsraError(f"{name}: {error.evalue}") from None
            raise FsraError(
                f"{name} failed with {error.ename}: {error.evalue}. See {task.copy}."
            ) from None

    def _stop(self, at_once: bool) -> None:
        """Interrupt each kernel's cell, or kill the kernel."""
        self._interrupted = True
        for manager in list(self._managers):
            if process := manager.provisioner:
                with suppress(ProcessLookupError):
                    asyncio.run(process.kill() if at_once else process.send_signal(signal.SIGINT))


def _literal(path: Path) -> str:
    """papermill takes a path for a template."""
    return str(path).replace("{", "{{").replace("}", "}}")


def _wait_for(running: Sequence[Future[None]]) -> None:
    while wait(running, progress.WAKE_EVERY).not_done:
        pass

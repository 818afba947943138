"""Execute a plan's notebooks through papermill, one after another or side by side.

Each notebook has a kernel of its own, and a thread here that watches it. A kernel ends by itself
when this process dies, so a killed batch leaves nothing running.
"""

import asyncio
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from fsra import errors, progress
from fsra.cli.forks import Template, kernel_template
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


class _Interrupted(Exception):
    """Keeps a notebook from starting its next cell."""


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
    tasks: list[_Task] = []
    for path, values in planned.items():
        ours = {"out": str(out), "options": {**values.get("options", {}), **options}}
        parameters = {name: ours.get(name, value) for name, value in values.items()}
        copy = out / "notebooks" / path.name
        _check_copy(path, copy, [task.copy for task in tasks])
        tasks.append(_Task(path, copy, parameters))
    env = {ENDS_WITH_CELL: "1"} | ({} if images else {NO_IMAGES: "1"})
    if len(tasks) == 1 or not is_replay(planned):
        return _run_together(tasks, _Kernels(env), workers=1)
    with kernel_template(env) as template:  # the slowest notebooks are listed last
        _run_together(tasks[::-1], _Kernels(env, template), min(os.cpu_count() or 1, _MOST_WORKERS))


def _check_copy(notebook: Path, copy: Path, others: Sequence[Path]) -> None:
    """An executed copy replaces only an earlier one, never a notebook that someone works in."""
    if copy in others:
        raise InputError(f"Two notebooks are named {copy.name}. Run them with an --out each.")
    if copy.resolve() == notebook.resolve():
        raise InputError(f"{notebook} would be replaced by its own copy. Choose another --out.")
    check_ours(copy, EXECUTED)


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


def _literal(path: Path) -> str:
    """papermill takes a path for a template."""
    return str(path).replace("{", "{{").replace("}", "}}")


class _Kernels:
    """The kernels of one batch."""

    def __init__(self, env: dict[str, str], template: Template | None = None) -> None:
        self._env, self._template = env, template
        self._managers: list[Any] = []
        self._interrupted = threading.Event()

    def _manager_class(self, connection: dict[str, str]) -> type:
        from jupyter_client.kernelspec import KernelSpec
        from jupyter_client.manager import AsyncKernelManager

        managers, template = self._managers, self._template
        # The kernel that is named python3 may be another Python, which lacks the kit.
        launch = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        this_python = KernelSpec(argv=launch, language="python", env=self._env)

        class Manager(AsyncKernelManager):
            kernel_spec = this_python

            def __init__(self, **settings: Any) -> None:
                super().__init__(**settings, **connection)
                if template:
                    self.provisioner = template.provisioner(kernel_spec=this_python, parent=self)
                managers.append(self)

        return Manager

    def _go_on(self, **_: Any) -> None:
        if self._interrupted.is_set():
            raise _Interrupted

    def execute(self, task: _Task) -> None:
        import papermill
        from nbclient.exceptions import DeadKernelError

        name = task.notebook.stem
        logging.getLogger("papermill").setLevel(logging.ERROR)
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
                    on_cell_start=self._go_on,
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

    def stop(self, at_once: bool) -> None:
        """Interrupt each kernel's cell, or kill the kernel."""
        self._interrupted.set()
        for manager in list(self._managers):
            if process := manager.provisioner:
                with suppress(ProcessLookupError):
                    asyncio.run(process.kill() if at_once else process.send_signal(signal.SIGINT))


def _run_together(tasks: Sequence[_Task], kernels: _Kernels, workers: int) -> None:
    """Nothing is queued ahead, so that no task starts after a failure or an interrupt."""
    import papermill  # noqa: F401  (threads that import it together can deadlock)

    running: set[Future[None]] = set()
    with ThreadPoolExecutor(workers) as pool:
        try:
            for task in tasks:
                if len(running) == workers:
                    done = _first_done(running)
                    running -= done
                    if any(future.exception() for future in done):
                        running |= done
                        break
                running.add(pool.submit(kernels.execute, task))
            _wait_for(running)
        except KeyboardInterrupt:
            _wind_down(kernels, running)
            raise
    for future in running:
        future.result()


def _first_done(running: set[Future[None]]) -> set[Future[None]]:
    while not (done := wait(running, progress.WAKE_EVERY, FIRST_COMPLETED).done):
        pass
    return done


def _wait_for(running: set[Future[None]]) -> None:
    while wait(running, progress.WAKE_EVERY).not_done:
        pass


def _wind_down(kernels: _Kernels, running: set[Future[None]]) -> None:
    try:
        kernels.stop(at_once=False)
        print(f"\n{progress.FINISHING}", file=sys.stderr, flush=True)
        _wait_for(running)
    except KeyboardInterrupt:
        kernels.stop(at_once=True)

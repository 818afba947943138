"""Execute notebooks through papermill, one after another or side by side."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from fsra import errors
from fsra.errors import FsraError

_LONGEST_SOCKET_PATH = 100


class Task(NamedTuple):
    notebook: Path
    copy: Path  # where it is saved with its outputs
    parameters: dict[str, Any]


@contextmanager
def _connection() -> Iterator[Any]:
    """Socket files where there are any, since kernels that start together can pick one port."""
    from traitlets.config import Config

    with TemporaryDirectory(prefix="fsra-") as folder:
        usable = os.name == "posix" and len(os.fsencode(folder)) < _LONGEST_SOCKET_PATH - 4
        yield Config(KernelManager=Config(transport="ipc", ip=f"{folder}/k") if usable else {})


def run(task: Task) -> None:
    import papermill

    name = task.notebook.stem
    logging.getLogger("papermill").setLevel(logging.ERROR)
    print(f"Running {name}", file=sys.stderr, flush=True)
    try:
        with _connection() as config:
            papermill.execute_notebook(
                *task,
                kernel_name="python3",
                progress_bar=False,
                request_save_on_cell_execute=False,
                log_output=True,
                stderr_file=sys.stderr,
                extra_arguments=["--IPKernelApp.log_level=CRITICAL"],
                config=config,
            )
    except papermill.PapermillExecutionError as error:
        if hasattr(errors, error.ename):
            raise FsraError(f"{name}: {error.evalue}") from None
        raise FsraError(
            f"{name} failed with {error.ename}: {error.evalue}. See {task.copy}."
        ) from None


def run_together(tasks: Sequence[Task], workers: int) -> None:
    """Nothing is queued ahead, so that no task starts after a failure or an interrupt."""
    with ProcessPoolExecutor(workers) as pool:
        running: set[Future[None]] = set()
        for task in tasks:
            if len(running) == workers:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                for future in done:
                    future.result()
            running.add(pool.submit(run, task))
        for future in running:
            future.result()

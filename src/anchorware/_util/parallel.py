"""Work in parallel: thread limits, worker processes or a Dask cluster, and a progress bar.

Our matrices are small, and on shared cores threads slow them down. So each task gets one thread,
and independent tasks run in separate processes.
"""

import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from typing import Any, TypeVar

from joblib import Parallel, delayed, parallel_config
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

# loky's warning when it replaces a worker that has grown, say by importing torch. No work is lost.
WORKER_REPLACED = "A worker stopped while some jobs"
# With these settings, LightGBM is silent, uses one thread and grows the same trees each time.
REPEATABLE_LIGHTGBM = {
    "verbose": -1,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
}


def _controller(api: str) -> ThreadpoolController:
    return _scan(len(sys.modules)).select(user_api=api)


@lru_cache(maxsize=1)
def _scan(n_modules: int) -> ThreadpoolController:
    """The loaded thread pools. Scanning takes milliseconds, so only an import repeats it."""
    return ThreadpoolController()


class _ProcessState:
    """Guards BLAS's thread limit and the warning filters, which all threads share.

    Code that changes either for a moment, as scikit-learn does, restores what it found. Overlapping
    threads would restore each other's changes, so the last to leave restores what the first found.
    """

    def __init__(self) -> None:
        self._lock, self._limit = threading.Lock(), ExitStack()
        self._inside: list[int] = []
        self._have_overlapped = False
        self._filters: tuple[Any, list[Any]] = ([], [])

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit.enter_context(_controller("blas").limit(limits=1))
                self._filters = warnings.filters, list(warnings.filters)
                self._have_overlapped = False
            self._inside.append(threading.get_ident())
            self._have_overlapped |= self._inside[0] != self._inside[-1]

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside.remove(threading.get_ident())
            if not self._inside:
                self._limit.close()
                if self._have_overlapped:
                    filters, content = self._filters
                    filters[:] = content
                    warnings.filters = filters


_STATE = _ProcessState()


@contextmanager
def one_thread() -> Iterator[None]:
    with _STATE, _controller("openmp").limit(limits=1):  # OpenMP's limit is each thread's own
        yield


def as_finished(
    work: Callable[..., T], tasks: Sequence[tuple], n_jobs: int | None, scheduler: str | None
) -> Iterator[tuple[int, T]]:
    """Yield (position, `work(*task)`) for each task, in the order in which they finish."""
    calls = [(work, position, task) for position, task in enumerate(tasks)]
    if scheduler is not None:
        yield from _on_dask(calls, scheduler)
        return
    folder = os.getcwd()
    # Workers are fresh one-thread processes, because a forked child can hang after OpenMP.
    with parallel_config(
        "loky", inner_max_num_threads=1, initializer=_end_with, initargs=(os.getpid(),)
    ):
        results = Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(
            delayed(_in_folder)(folder, call) for call in calls
        )
    yield from results


def in_order(
    work: Callable[..., T],
    tasks: Sequence[tuple],
    n_jobs: int | None,
    scheduler: str | None = None,
    *,
    progress: bool,
    **bar: Any,
) -> list[T]:
    """Each task's result. With `progress`, a `bar` of these options counts the finished ones."""
    finished = as_finished(work, tasks, n_jobs, scheduler)
    done = dict(iter(progress_bar(progress, finished, total=len(tasks), **bar)))
    return [done[position] for position in range(len(tasks))]


def _end_with(parent: int) -> None:
    """Make this worker exit when its parent does, since a killed parent cannot stop it."""

    def watch() -> None:
        import psutil

        # On Windows, `os.getppid` would go on naming a parent that has ended.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _in_folder(folder: str, call: tuple[Callable[..., T], int, tuple]) -> tuple[int, T]:
    """Run a call in the caller's directory, since a reused worker may have started in another."""
    os.chdir(folder)
    return _numbered(call)


def _numbered(call: tuple[Callable[..., T], int, tuple]) -> tuple[int, T]:
    work, position, task = call
    return position, work(*task)


def _on_dask(calls: list[tuple], scheduler: str) -> Iterator[Any]:
    """Yield the calls' results from a Dask cluster, which reruns a lost worker's tasks."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise ImportError("A scheduler needs Dask: install the 'dask' extra.") from error
    try:
        client = Client(scheduler, set_as_default=False)
    except OSError as error:
        raise ConnectionError(f"No Dask scheduler answered at {scheduler}.") from error
    with client:
        futures = client.map(_numbered, calls, pure=False)
        for _, result in as_completed(futures, loop=client.loop, with_results=True):
            yield result


def progress_bar(wanted: bool, *arguments: Any, **options: Any) -> Any:
    """A `tqdm` that shows only in a terminal or a notebook, so that it fills no log."""
    from tqdm import tqdm

    is_watched = sys.stderr is not None and (
        sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    )
    return tqdm(*arguments, disable=not (wanted and is_watched), **options)

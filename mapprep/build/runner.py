"""Running stages one after another, and each one's tasks side by side: on threads, or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice

import cv2
import psutil
from threadpoolctl import threadpool_limits

from mapprep.build.encoding import File
from mapprep.build.workspace import Draft, Entries
from mapprep.onboard.errors import MapprepError, UsageError
from mapprep.onboard.store.files import MapFiles
from mapprep.onboard.store.integrity import OnProgress
from mapprep.onboard.store.manifest import FileEntry
from mapprep.onboard.store.tiles import TileReader

SOFTWARE = f"mapprep {version('mapprep')}"

_TASKS_SUBMITTED = 1024  # enough to keep a cluster busy, and few enough for its scheduler
_TASK_BYTES = 700 << 20  # the most that one needs
_CONNECT_TIMEOUT_S = 10


@dataclass(frozen=True)
class Task:
    """Makes some whole shards, which no other task writes, from shards of earlier stages."""

    name: str
    make: Callable[[TileReader], Iterable[File]]
    reads: Sequence[str] = ()  # paths; one that no task wrote is empty
    is_copy: bool = False  # of a part of the region that is being grown


class Runner:
    def __init__(self, draft: Draft, executor: Executor, on_progress: OnProgress) -> None:
        self._draft, self._executor, self._on_progress = draft, executor, on_progress
        self.entries: dict[str, FileEntry] = {}
        self.blocks_resumed = self.blocks_kept = 0

    def reader(self) -> TileReader:
        """Of everything that has been written so far."""
        return TileReader(self._draft.files(self.entries))

    def write(self, files: Iterable[File]) -> None:
        self.entries.update(self._draft.write(files))

    def run(self, activity: str, *stages: Sequence[Task]) -> None:
        total, done = sum(map(len, stages)), 0
        for tasks in stages:
            self._on_progress(activity, done, total)
            self.blocks_kept += sum(task.is_copy for task in tasks)
            for entries, was_done in self._results(iter(tasks)):
                self.entries.update(entries)
                self.blocks_resumed += was_done
                done += 1
                self._on_progress(activity, done, total)

    def _results(self, tasks: Iterator[Task]) -> Iterator[tuple[Entries, bool]]:
        pending: set[Future[tuple[Entries, bool]]] = set()
        while True:
            for task in islice(tasks, _TASKS_SUBMITTED - len(pending)):
                inputs = self._draft.files({p: self.entries[p] for p in task.reads if p in self.entries})
                pending.add(self._executor.submit(run_task, task, inputs, self._draft, SOFTWARE))
            if not pending:
                return
            finished, pending = wait(pending, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in finished)


def run_task(task: Task, inputs: MapFiles, draft: Draft, software: str) -> tuple[Entries, bool]:
    """What the task wrote, and whether an interrupted build had written it already."""
    if software != SOFTWARE:
        raise MapprepError(f"A worker has {SOFTWARE}, and this is {software}. Install the same everywhere.")
    # Named for its inputs too: whatever was derived from a block that has changed is derived again.
    name = f"{task.name}-{inputs.manifest.digest[:16]}"
    if (entries := draft.recorded(name)) is not None:
        return entries, True
    cv2.setNumThreads(1)  # the tasks fill the cores, and no result may depend on how many there are
    entries = draft.write(list(task.make(TileReader(inputs))))
    draft.record(name, entries)
    if hasattr(psutil, "heap_trim"):  # not with musl
        psutil.heap_trim()  # glibc keeps what each thread has freed, which adds up over a large build
    return entries, False


@contextmanager
def threads(count: int | None) -> Iterator[Executor]:
    """By default one for each core that there is memory for. The heavy calls all release the GIL."""
    from dask.system import cpu_count  # unlike os.cpu_count, it heeds affinity and containers' limits

    if count is not None and count < 1:
        raise UsageError(f"--workers must be 1 or more, not {count}.")
    count = count or max(1, min(cpu_count(), psutil.virtual_memory().available // _TASK_BYTES))
    opencv_threads, pool = cv2.getNumThreads(), ThreadPoolExecutor(count)
    try:
        with threadpool_limits(1, "blas"):
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(opencv_threads)


@contextmanager
def cluster(address: str, on_progress: OnProgress) -> Iterator[Executor]:
    from distributed import Client, KilledWorker  # half a second that a local build need not wait

    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MapprepError(
            f"No Dask scheduler answers at {address}. Give the address that `dask scheduler` printed."
        ) from error
    resume = "Run the same command again to resume."
    try:
        with client:
            if not client.nthreads():
                on_progress("Waiting for a Dask worker", 0, 1)
                client.wait_for_workers(1)
            yield client.get_executor(pure=False)
    except KilledWorker as error:
        raise MapprepError(
            f"Workers keep dying. Give them 1 GB of memory for each thread. {resume}"
        ) from error
    except CancelledError as error:
        raise MapprepError(f"The Dask scheduler at {address} has gone. {resume}") from error

"""Sharing the matcher's work between cores. OpenCV's thread count is the one setting for all of it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import cv2

_MOST_THREADS = 4  # each holds a sheet's correlations in memory

Result = TypeVar("Result")
Other = TypeVar("Other")


def in_parallel(work: Callable[..., Result], tasks: Sequence[tuple[Any, ...]]) -> list[Result]:
    """`work(*task)` for each task, in order."""
    if (threads := min(len(tasks), cv2.getNumThreads(), _MOST_THREADS)) < 2:
        return [work(*task) for task in tasks]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda task: work(*task), tasks))


def together(first: Callable[[], Result], second: Callable[[], Other]) -> tuple[Result, Other]:
    if cv2.getNumThreads() < 2:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(second)
        return first(), other.result()

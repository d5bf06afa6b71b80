"""Sharing the matcher's work between cores. OpenCV's thread count is the one setting for all of it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

import cv2
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")
Other = TypeVar("Other")


def one_blas_thread() -> AbstractContextManager[object]:
    """Keeps NumPy's linear algebra to one thread. Its others spin after each small product, and so take the
    second core from the matcher."""
    return _blas().limit(limits=1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def together(first: Callable[[], Result], second: Callable[[], Other]) -> tuple[Result, Other]:
    """Never more than two threads: the allocator keeps, for each, the most memory that it has used."""
    if cv2.getNumThreads() < 2:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(second)
        return first(), other.result()


def in_halves(work: Callable[..., Result], tasks: Sequence[tuple[Any, ...]]) -> list[Result]:
    """`work(*task)` for each task, in order."""
    if len(tasks) == 1:
        return [work(*tasks[0])]
    middle = (len(tasks) + 1) // 2
    first, second = together(
        lambda: [work(*task) for task in tasks[:middle]], lambda: [work(*task) for task in tasks[middle:]]
    )
    return first + second

"""Sharing the matcher's work between cores. OpenCV's thread count is the one setting for all of it."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

import cv2
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")
Other = TypeVar("Other")

_state = threading.local()


def one_blas_thread() -> AbstractContextManager[object]:
    """Keeps NumPy's linear algebra to one thread. Its others spin after each small product, and so take the
    second core from the matcher."""
    return _blas().limit(limits=1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def together(first: Callable[[], Result], second: Callable[[], Other]) -> tuple[Result, Other]:
    one, other = side_by_side([first, second])
    return one, other


def side_by_side(tasks: Sequence[Callable[[], Any]]) -> list[Any]:
    """The results, in order. Each of two threads takes the next task when it is free.

    Never more than two: the allocator keeps, for each, the most memory that it has used.
    """
    if len(tasks) < 2 or _is_alone():
        return [task() for task in tasks]
    waiting, results = enumerate(tasks), [None] * len(tasks)

    def work() -> None:
        _state.is_sharing = True
        try:
            for number, task in waiting:
                results[number] = task()
        finally:
            _state.is_sharing = False

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(work)
        work()
        other.result()
    return results


def shares(items: Any) -> list[Any]:
    """A list or an array, in one part for each thread that is free."""
    return [items] if len(items) < 2 or _is_alone() else [items[: len(items) // 2], items[len(items) // 2 :]]


def _is_alone() -> bool:
    """Whether this thread has only one core to itself."""
    return cv2.getNumThreads() < 2 or getattr(_state, "is_sharing", False)

"""Arrays kept on disk, so that memory does not grow with a flight."""

import os
import tempfile
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Generic, TypeVar

import numpy as np

Key = TypeVar("Key", bound=Hashable)


class Shelf(Generic[Key]):
    """They are stored as float16. One that is put back must have kept its shape."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.places = file, dict[Key, tuple[int, tuple[int, ...]]]()

    def __getitem__(self, key: Key) -> np.ndarray:
        start, shape = self.places[key]
        self._file.seek(start)
        return (
            np.frombuffer(self._file.read(2 * int(np.prod(shape))), np.float16)
            .reshape(shape)
            .astype(np.float32)
        )

    def __setitem__(self, key: Key, values: np.ndarray) -> None:
        start, _ = self.places.setdefault(key, (self._file.seek(0, os.SEEK_END), values.shape))
        self._file.seek(start)
        self._file.write(values.astype(np.float16).tobytes())


@contextmanager
def shelf_in(folder: Path) -> Iterator[Shelf]:
    """Beside the output, since the temporary folder is often memory. Even a kill leaves nothing."""
    with tempfile.TemporaryFile(dir=folder) as file:
        yield Shelf(file)

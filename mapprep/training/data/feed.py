"""An endless stream of training pairs. One core makes far fewer than a GPU can learn from, so many may."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from .pairs import Cuts, PairMaker, Pairs


@dataclass
class _Batches(IterableDataset):
    maker_for: Callable[[np.random.Generator], PairMaker]
    count: int
    rngs: list[np.random.Generator]  # one for each process

    def __iter__(self) -> Iterator[Cuts]:
        if worker := get_worker_info():
            cv2.setNumThreads(0)
        maker = self.maker_for(self.rngs[worker.id if worker else 0])
        while True:
            yield maker.draw(self.count)


def feed(
    maker_for: Callable[[np.random.Generator], PairMaker],
    count: int,
    rng: np.random.Generator,
    device: torch.device,
    workers: int,
) -> Iterator[Pairs]:
    """Batches of `count` pairs, made by that many other processes, or by this one if there are none."""
    batches = _Batches(maker_for, count, rng.spawn(max(1, workers)))
    for cuts in DataLoader(batches, batch_size=None, num_workers=workers, pin_memory=device.type == "cuda"):
        yield Pairs.of(cuts, device)

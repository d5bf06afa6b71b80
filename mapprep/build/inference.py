"""Running a local network over a picture of any size, in batches of overlapping crops."""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from mapprep.build.blocks import aligned
from mapprep.onboard.errors import MapprepError
from mapprep.onboard.store.grid import Window

Forward = Callable[[Tensor], Tensor]

CUDA_BATCH = 16


class Engine:
    """One device. Threads take turns on a GPU, so that the others' reading and writing hides behind it."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.mixed_precision = device, device.type == "cuda"
        # On a CPU a batch only pushes the activations out of the cache.
        self.first_batch = CUDA_BATCH if device.type == "cuda" else 1
        self._batches: dict[str, int] = {}
        self._turn = threading.Lock()

    def run(
        self, name: str, forward: Forward, pixels: np.ndarray, halo_px: int, crop_px: tuple[int, int]
    ) -> np.ndarray:
        """(h, w) or (h, w, bands) uint8 -> the network's (channels, ...) output for all of it but the halo.

        `crop_px` is the most that one crop may hold, without its halo.
        """
        picture = torch.from_numpy(np.ascontiguousarray(np.atleast_3d(pixels))).permute(2, 0, 1)
        core = Window(0, 0, picture.shape[1], picture.shape[2]).padded(-halo_px)
        remaining, result = _crops(core, crop_px), None
        while remaining:
            outputs = self._run_batch(name, forward, picture, remaining, halo_px)
            for crop, output in zip(remaining, outputs, strict=False):
                if crop == core:
                    return output
                scale = output.shape[1] / crop.height
                if result is None:
                    result = np.empty((len(output), *core.scaled(scale).shape), output.dtype)
                result[:, *crop.scaled(scale).slices_in(core.scaled(scale))] = output
            remaining = remaining[len(outputs) :]
        assert result is not None
        return result

    def _run_batch(
        self, name: str, forward: Forward, picture: Tensor, crops: Sequence[Window], halo_px: int
    ) -> np.ndarray:
        """The outputs of as many of the first crops as fit in the device's memory."""
        whole = Window(0, 0, picture.shape[1], picture.shape[2])
        while True:
            taken = crops[: self._batches.get(name, self.first_batch)]
            batch = torch.stack([picture[:, *crop.padded(halo_px).slices_in(whole)] for crop in taken])
            with self._turn if self.device.type == "cuda" else nullcontext():
                try:
                    return self._forward(name, forward, batch, halo_px)
                except torch.OutOfMemoryError:
                    if len(taken) == 1:
                        raise MapprepError(
                            f"The {name} network does not fit in the GPU's free memory. Use --device cpu."
                        ) from None
                    self._batches[name] = len(taken) // 2

    def _forward(self, name: str, forward: Forward, batch: Tensor, halo_px: int) -> np.ndarray:
        torch.set_num_threads(1)  # the tasks fill the cores, and no result may depend on how many there are
        with torch.inference_mode(), torch.autocast(self.device.type, torch.float16, self.mixed_precision):
            output = forward(batch.to(self.device) / 255).float()
            margin = halo_px * output.shape[2] // batch.shape[2]
            output = output[:, :, margin : output.shape[2] - margin, margin : output.shape[3] - margin]
            if not output.sum().isfinite():
                raise MapprepError(f"The {name} network gave values that are not numbers. Try --device cpu.")
            return output.cpu().numpy()


def _crops(core: Window, crop_px: tuple[int, int]) -> list[Window]:
    """Of one size, so that they can share a batch: the last ones overlap their neighbours instead."""
    (height, rows), (width, cols) = _spread(core.height, crop_px[0]), _spread(core.width, crop_px[1])
    return [Window(core.row + row, core.col + col, height, width) for row in rows for col in cols]


def _spread(length_px: int, most_px: int) -> tuple[int, list[int]]:
    size_px = aligned(math.ceil(length_px / math.ceil(length_px / most_px)))
    return size_px, [min(start, length_px - size_px) for start in range(0, length_px, size_px)]

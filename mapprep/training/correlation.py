"""Losses on the correlation peak itself: each patch of a frame must pick its own place."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mapprep.models.layers import channels_last

PATCH_CELLS = 4


def patch_scores(frames: Tensor, maps: Tensor) -> Tensor:
    """Mean product of each frame patch with every map, at every place where the frame fits inside it.

    (N, C, f, f) and (N, C, m, m) -> (N frames, N maps, shifts², patches, patches), shifts = m - f + 1.
    Every patch gets the same candidates, so that nearness to a picture's border gives nothing away.
    """
    count, channels, side, _ = frames.shape
    patches, shifts = side // PATCH_CELLS, maps.shape[-1] - side + 1
    kernels = frames.reshape(count, channels, patches, PATCH_CELLS, patches, PATCH_CELLS)
    kernels = kernels.permute(2, 0, 4, 1, 3, 5).flatten(1, 2)
    starts = torch.arange(0, side, PATCH_CELLS, device=maps.device)
    columns = (starts + torch.arange(shifts, device=maps.device)[:, None])[:, None, :]
    rows = []
    for top, row_kernels in zip(range(0, side, PATCH_CELLS), kernels, strict=True):
        strip = channels_last(maps[:, :, top : top + shifts + PATCH_CELLS - 1])
        along_row = functional.conv2d(strip, row_kernels).movedim(1, -1).unflatten(-1, (count, patches))
        rows.append(along_row.gather(2, columns.expand(count, shifts, shifts, count, patches)))
    return torch.stack(rows, dim=4).flatten(1, 2).movedim(2, 0).float() / PATCH_CELLS**2


def pooled(scores: Tensor, patches: int) -> Tensor:
    """The scores of larger patches, each `patches` small ones wide."""
    if patches == 1:
        return scores
    members = torch.eye(scores.shape[-1] // patches, device=scores.device).repeat_interleave(patches, dim=0)
    means = scores.flatten(-2) @ torch.kron(members, members)  # several times faster than pooling
    return means.float().unflatten(-1, (members.shape[1], -1)) / patches**2


def own_scores(scores: Tensor) -> Tensor:
    """Each frame against its own map only: (N, shifts², patches, patches)."""
    return scores.diagonal(dim1=0, dim2=1).movedim(-1, 0)


def peak_cells(scores: Tensor) -> Tensor:
    """(N, shifts², h, w) -> (N, 2, h, w): x and y of each peak, refined by a parabola along each axis."""
    shifts = round(scores.shape[1] ** 0.5)
    best = scores.argmax(dim=1, keepdim=True)
    axes = []
    for position, stride in ((best % shifts, 1), (best // shifts, shifts)):
        inside = (position > 0) & (position < shifts - 1)
        before, at, after = (scores.gather(1, best + step * stride * inside) for step in (-1, 0, 1))
        axes.append(position + 0.5 * (after - before) / (2 * at - before - after + 1e-9))
    return torch.cat(axes, dim=1)


def in_deviations(scores: Tensor) -> Tensor:
    """Of chance, as the matcher measures them: neither a busy frame nor a busy map scores more."""
    power = scores.square().mean(dim=2, keepdim=True) + 1e-12
    of_frames, of_maps = power.mean(dim=1, keepdim=True), power.mean(dim=(0, 3, 4), keepdim=True)
    return scores * torch.rsqrt(of_frames * (of_maps / power.mean()))


class PeakLoss(nn.Module):
    """InfoNCE over near places in the frame's own map and far ones in the others, for several patch sizes.

    Small patches are scored as they are, which makes a descriptor's length its confidence. Those of
    `frame_sizes` stand for whole frames, whose scores must mean the same on any ground.
    """

    def __init__(self, patch_sizes: tuple[int, ...], frame_sizes: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.patch_sizes, self.frame_sizes = patch_sizes + frame_sizes, frame_sizes
        sharpness = [42.0 * size**0.7 for size in patch_sizes] + [2.5] * len(frame_sizes)
        self.log_sharpness = nn.Parameter(torch.tensor(sharpness).log())

    def forward(self, scores: Tensor, corners_cells: Tensor) -> Tensor:
        shifts = torch.arange(round(scores.shape[2] ** 0.5), device=scores.device)
        across, down = (1 - (shifts - corners_cells[..., None]).abs()).relu().unbind(dim=1)
        truth = (down[:, :, None] * across[:, None, :]).flatten(1)[..., None, None]
        losses = []
        for size, sharpness in zip(self.patch_sizes, self.log_sharpness.exp(), strict=True):
            logits = pooled(scores, size)
            logits = (in_deviations(logits) if size in self.frame_sizes else logits) * sharpness
            losses.append((logits.logsumexp(dim=(1, 2)) - (own_scores(logits) * truth).sum(dim=1)).mean())
        return torch.stack(losses).mean()

"""Where the networks run, in a build and in training."""

from functools import cache

import torch

from mapprep.onboard.errors import UsageError


def resolve_device(name: str) -> torch.device:
    obstacle = None if name == "cpu" else _cuda_obstacle()
    if obstacle and name == "cuda":
        raise UsageError(f"torch {obstacle}. Install a CUDA build that suits it, or use --device cpu.")
    return torch.device("cpu" if name == "cpu" or obstacle else "cuda")


def _cuda_obstacle() -> str | None:
    return _kernel_failure() if torch.cuda.is_available() else "finds no CUDA device"


@cache
def _kernel_failure() -> str | None:
    """torch also lists a GPU that is too old or too new for its kernels."""
    try:
        ones = torch.ones(1, 1, 3, 3, device="cuda")
        torch.nn.functional.conv2d(ones, ones).relu().item()
    except (RuntimeError, AssertionError) as error:
        return f"cannot run on this GPU ({str(error).partition(chr(10))[0]})"
    return None

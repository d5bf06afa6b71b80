"""The frame-side networks as ONNX, so that they travel with the map and the matcher needs no torch."""

import copy
import io
import warnings
from collections.abc import Callable
from typing import Literal

import onnx
import torch
from torch import Tensor, nn

from .dense import DenseMatcher
from .envnet import EnvNetLite

OPSET = 17


def export_dense(matcher: DenseMatcher) -> dict[str, bytes]:
    return {
        "dense_frame": _export(matcher.frame_branch, ["descriptors"]),
        "fine_frame": _export(matcher.fine_frame, ["features", "uncertainty"]),
        "fine_map": _export(matcher.fine_map, ["features", "uncertainty"]),
    }


def export_envnet(envnet: EnvNetLite) -> dict[str, bytes]:
    return {"envnet": _export(envnet, ["features"])}


def compiled_map_branch(matcher: DenseMatcher) -> Callable[[Tensor], Tensor]:
    """For one picture on one CPU core, where ONNX Runtime is much quicker than torch."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it would set memory aside for each size of picture
    model = _export(matcher.map_branch, ["descriptors"], "rgb")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda rgb: torch.from_numpy(session.run(None, {"rgb": rgb.contiguous().numpy()})[0])


def _export(network: nn.Module, outputs: list[str], picture: Literal["grey", "rgb"] = "grey") -> bytes:
    """Takes that picture, float32 (1, bands, H, W). The same weights always give the same bytes."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.autocast("cpu", enabled=False):
        # The tracing exporter takes a fraction of a second and no further package; its successor takes both.
        torch.onnx.export(
            copy.deepcopy(network).cpu().float().eval(),
            (torch.zeros(1, 3 if picture == "rgb" else 1, 32, 48),),
            buffer,  # type: ignore[arg-type]
            input_names=[picture],
            output_names=outputs,
            dynamic_axes={name: {2: f"{name}_height", 3: f"{name}_width"} for name in [picture, *outputs]},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    model.producer_name, model.producer_version = "mapprep", ""
    return model.SerializeToString(deterministic=True)

"""The frame-side networks that travel with a map, run by ONNX Runtime."""

import cv2
import numpy as np

from ..store.reference import ReferenceMap

# Only those that come with a build installed for the purpose. Not TensorRT, which compiles for minutes at
# each new size of picture, nor Core ML, which comes unasked and is less exact.
_ACCELERATORS = {
    "CUDAExecutionProvider": {"cudnn_conv_algo_search": "HEURISTIC"},
    "OpenVINOExecutionProvider": {},
}


def providers() -> list[tuple[str, dict[str, str]]]:
    """Best first. ONNX Runtime passes over one whose hardware or library is missing."""
    import onnxruntime

    installed = onnxruntime.get_available_providers()
    return [*(one for one in _ACCELERATORS.items() if one[0] in installed), ("CPUExecutionProvider", {})]


class OnnxNetwork:
    def __init__(self, model: bytes) -> None:
        import onnxruntime  # slow to import, and a map without networks does not need it

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cv2.getNumThreads()  # one setting governs the whole matcher
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(model, options, providers=providers())

    def __call__(self, grey: np.ndarray) -> list[np.ndarray]:
        """(h, w) float32 in 0..1 -> the network's outputs, without their batch axis."""
        return [output[0] for output in self._session.run(None, {"grey": grey[None, None]})]


def load_network(reference: ReferenceMap, name: str) -> OnnxNetwork | None:
    model = reference.network(name)
    return None if model is None else OnnxNetwork(model)

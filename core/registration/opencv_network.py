"""Inference with OpenCV, which loads in a tenth of the time that torch takes."""

import threading
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from core.mesh.mesh import Array
from core.parallel.cores import count_compute_threads

MAX_THREAD_COUNT = 4
"""The networks are small, and with dozens of threads OpenCV rounds differently."""


class OpenCvNetwork:
    """The graph and the weights of an .onnx or a .tflite file."""

    def __init__(self, path: Path) -> None:
        import cv2

        cv2.setNumThreads(min(count_compute_threads(), MAX_THREAD_COUNT))
        read = cv2.dnn.readNetFromONNX if path.suffix == ".onnx" else cv2.dnn.readNetFromTFLite
        # numpy reads the file, so that a non-ASCII path does not depend on OpenCV's encoding.
        self._network = read(np.fromfile(path, np.uint8))
        # The network holds its inputs and its buffers, so only one thread may use it at a time.
        self._lock = threading.Lock()

    def compute_outputs(
        self, inputs: Mapping[str, Array], output_names: Sequence[str]
    ) -> Sequence[Array]:
        """Return the float32 tensors in `output_names`. The key "" selects a graph's only input."""
        with self._lock:
            for name, tensor in inputs.items():
                self._network.setInput(np.ascontiguousarray(tensor, np.float32), name)
            return self._network.forward(output_names)


@cache
def get_network(path: Path) -> OpenCvNetwork:
    return OpenCvNetwork(path)

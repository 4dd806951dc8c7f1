"""Write the registration networks' ONNX graphs: `python -m resources.recipes.network_export`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn
from torch.export import Dim

from core.registration import networks
from core.storage.atomic import write_file_atomically
from resources.recipes.network_architectures import (
    FaceDetector,
    LandmarkNetwork,
    SegmentationNetwork,
)


@dataclass(frozen=True)
class NetworkSpec:
    create_network: Callable[[], nn.Module]
    graph_path: Path
    example_shape: tuple[int, int, int]
    dynamic_axes: Sequence[int]
    output_names: Sequence[str]

    @property
    def weights_path(self) -> Path:
        return self.graph_path.with_suffix(".safetensors")

    def load_network(self) -> nn.Module:
        network = self.create_network()
        network.load_state_dict(load_file(self.weights_path))
        return network.eval().requires_grad_(False)


DETECTOR = NetworkSpec(
    FaceDetector, networks.DETECTOR_PATH, (1, 64, 56), (1, 2), networks.DetectionGrid._fields
)
LANDMARKS = NetworkSpec(
    LandmarkNetwork,
    networks.LANDMARK_PATH,
    (2, networks.LANDMARK_IMAGE_SIZE, networks.LANDMARK_IMAGE_SIZE),
    (0,),
    networks.LANDMARK_OUTPUTS,
)
SEGMENTATION = NetworkSpec(
    SegmentationNetwork,
    networks.SEGMENTATION_PATH,
    (2, *networks.SEGMENTATION_SHAPE),
    (0,),
    networks.SEGMENTATION_OUTPUTS,
)


def export_network(spec: NetworkSpec) -> None:
    # Imported here because only the `recipes` extra has it.
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    program = torch.onnx.export(
        spec.load_network(),
        (torch.zeros(spec.example_shape),),
        output_names=spec.output_names,
        dynamic_shapes=[dict.fromkeys(spec.dynamic_axes, Dim.DYNAMIC)],
        verbose=False,
    )
    assert program
    ClearMetadataAndDocStringPass()(program.model)  # it holds stack traces with absolute paths
    with write_file_atomically(spec.graph_path) as temporary_path:
        program.save(temporary_path, external_data=False)


def main() -> None:
    for spec in (DETECTOR, LANDMARKS, SEGMENTATION):
        export_network(spec)


if __name__ == "__main__":
    main()

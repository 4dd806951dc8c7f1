"""Rebuild the face_mesh files: `python -m resources.recipes.face_mesh_network WHEEL`.

WHEEL is from `pip download --no-deps --python-version 3.12 mediapipe==0.10.21`.
"""

import json
import runpy
import zipfile
from argparse import ArgumentParser
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import flatbuffers
from flatbuffers import flexbuffers

from core.registration.face_mesh_network import (
    BACKBONE_OUTPUTS,
    BACKBONE_PATH,
    REGION_NETWORK_PATH,
    REGIONS_PATH,
    FaceRegion,
)
from core.registration.photograph.detector_network import DETECTOR_PATH
from core.storage.atomic import write_file_atomically

MODEL_MEMBER = "mediapipe/modules/face_landmark/face_landmark_with_attention.tflite"
DETECTOR_MEMBER = "mediapipe/modules/face_detection/face_detection_short_range.tflite"
SCHEMA_MEMBER = "mediapipe/tasks/metadata/schema_py_generated.py"
REGION_OUTPUTS = ("conv_lips", "conv_left_eye", "conv_right_eye")
"""In the order of the regions' operators in the graph."""
MODIFICATION_NOTICE = (
    "Part of MediaPipe's face_landmark_with_attention.tflite (Apache-2.0). "
    "Modified for Face Studio: the graph is split at its custom operators."
)


def read_model(wheel_path: Path) -> Any:
    """Return the model as a mutable object of the TFLite schema, which the wheel also holds."""
    with zipfile.ZipFile(wheel_path) as wheel, TemporaryDirectory() as directory:
        schema = runpy.run_path(wheel.extract(SCHEMA_MEMBER, directory))
        root = schema["Model"].GetRootAsModel(wheel.read(MODEL_MEMBER), 0)
        return schema["ModelT"].InitFromObj(root)


def list_regions(model: Any) -> list[FaceRegion]:
    graph = model.subgraphs[0]
    transforms, crops = (
        [
            operator
            for operator in graph.operators
            if model.operatorCodes[operator.opcodeIndex].customCode == code
        ]
        for code in (b"Landmarks2TransformMatrix", b"TransformTensorBilinear")
    )
    regions = []
    for transform, crop, output_name in zip(transforms, crops, REGION_OUTPUTS, strict=True):
        options = flexbuffers.Loads(bytes(transform.customOptions))
        regions.append(
            FaceRegion(
                input_name=graph.tensors[crop.outputs[0]].name.decode(),
                output_name=output_name,
                point_indices=options["subset_idxs"],
                axis_indices=[options["left_rotation_idx"], options["right_rotation_idx"]],
            )
        )
    return regions


def extract_subgraph(model: Any, input_names: list[str], output_names: list[str]) -> bytes:
    """Return a TFLite file with only the operators and weights between the named tensors."""
    model = deepcopy(model)
    model.description = MODIFICATION_NOTICE
    graph = model.subgraphs[0]
    tensor_names = [tensor.name.decode() for tensor in graph.tensors]
    graph.inputs = [tensor_names.index(name) for name in input_names]
    graph.outputs = [tensor_names.index(name) for name in output_names]
    required_tensors = set(graph.outputs)
    operators = []
    for operator in reversed(graph.operators):
        if required_tensors.intersection(operator.outputs).difference(graph.inputs):
            operators.append(operator)
            required_tensors.update(operator.inputs)
    graph.operators = operators[::-1]
    for index, tensor in enumerate(graph.tensors):
        if index not in required_tensors:
            model.buffers[tensor.buffer].data = None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="of mediapipe 0.10.21")
    wheel_path = parser.parse_args().wheel
    model = read_model(wheel_path)
    graph = model.subgraphs[0]
    image_name = graph.tensors[graph.inputs[0]].name.decode()
    regions = list_regions(model)
    crop_names = [region.input_name for region in regions]
    contents = {
        DETECTOR_PATH: zipfile.Path(wheel_path, DETECTOR_MEMBER).read_bytes(),
        BACKBONE_PATH: extract_subgraph(model, [image_name], list(BACKBONE_OUTPUTS)),
        REGION_NETWORK_PATH: extract_subgraph(model, crop_names, list(REGION_OUTPUTS)),
        REGIONS_PATH: f"{json.dumps([asdict(region) for region in regions])}\n".encode(),
    }
    for path, content in contents.items():
        with write_file_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)


if __name__ == "__main__":
    main()

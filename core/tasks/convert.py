"""`convert`: write a mesh or landmark file in another format."""

from functools import partial
from pathlib import Path

from core.io.landmarks import get_landmark_suffix, read_landmarks, write_landmarks
from core.io.meshes import read_mesh, write_mesh
from core.storage.outputs import check_outputs, write_output


def convert_file(input_path: Path, output_path: Path, overwrite: bool = False) -> None:
    """Convert a mesh to a mesh, or landmarks to landmarks. The suffixes select the formats."""
    check_outputs([output_path], [input_path], overwrite, "conversion")
    if get_landmark_suffix(input_path):
        write_file = partial(write_landmarks, landmarks=read_landmarks(input_path))
    else:
        write_file = partial(write_mesh, mesh=read_mesh(input_path), final_path=output_path)
    with write_output(output_path, "conversion") as temporary_path:
        write_file(temporary_path)

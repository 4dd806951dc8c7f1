"""Workloads that write to `output_directory`, paired with readers of their saved arrays.

Rerun after any fault, a workload must produce the same output as an uninterrupted run.
"""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from core.datasets.dataset import open_dataset
from core.editing.document import Document
from core.editing.project import Project, SavedScan, open_project, save_project
from core.errors import BadFileError
from core.io.landmarks import get_landmark_suffix, read_landmarks
from core.io.meshes import read_mesh
from core.mesh.mesh import Mesh
from core.models.bundle import load_model, read_model
from core.progress import finish
from core.tasks.generate import generate_faces
from core.tasks.prepare import PrepareOptions, prepare_dataset
from core.tasks.train import resume_training, train_model
from core.training.run_log import read_run_log
from tests.support.training_data import TINY_CONFIG


def run_prepare_workload(input_directory, output_directory):
    finish(
        prepare_dataset(
            input_directory / "meshes",
            output_directory,
            PrepareOptions(registered=True, template=input_directory / "set"),
        )
    )


def read_prepared_dataset(output_directory):
    if not output_directory.exists():
        return {}
    dataset = open_dataset(output_directory)
    return {
        entry.file: dataset.load_shape(entry)[0] for entry in dataset.entries if entry.is_usable
    }


def run_train_workload(input_directory, output_directory):
    dataset_directory = input_directory / "set"
    if output_directory.exists():
        finish(resume_training(dataset_directory, output_directory))
    else:
        finish(train_model(dataset_directory, output_directory, TINY_CONFIG | {"steps": 24}))


def read_trained_weights(output_directory):
    if not (output_directory / "model/model.json").exists():
        return {}
    read_model(output_directory)
    is_finished = read_run_log(output_directory).state == "finished"
    return load_file(output_directory / "model/weights.safetensors") if is_finished else {}


def _create_project(revision):
    rng = np.random.default_rng(revision)
    meshes = (Mesh(rng.random((40_000, 3)), rng.integers(40_000, size=(9, 3))) for _ in range(6))
    return Project([SavedScan("scan", (Document(mesh),)) for mesh in meshes], view={"n": revision})


def run_save_workload(input_directory, output_directory):
    for revision in range(8):
        save_project(_create_project(revision), output_directory)


def read_saved_project(output_directory):
    """Assert that the saved revision is complete; return its arrays only if it is the last."""
    project = open_project(output_directory) if output_directory.exists() else Project([])
    actual = [scan.versions[0].mesh.vertices for scan in project.scans]
    if actual:
        expected = [
            scan.versions[0].mesh.vertices for scan in _create_project(project.view["n"]).scans
        ]
        assert np.array_equal(actual, expected)
    return {"scans": actual} if project.view.get("n") == 7 else {}


def run_export_workload(input_directory, output_directory):
    finish(generate_faces(40, output_directory, load_model(), overwrite=True))


def read_exported_meshes(output_directory):
    return {path.name: read_mesh(path).vertices for path in output_directory.glob("face_*.ply")}


WORKLOADS = {
    "prepare": (run_prepare_workload, read_prepared_dataset),
    "train": (run_train_workload, read_trained_weights),
    "save": (run_save_workload, read_saved_project),
    "export": (run_export_workload, read_exported_meshes),
}


def read_geometry_or_error(path):
    """Return `(vertices, triangles)` of a mesh or landmark file, or the BadFileError message."""
    try:
        if get_landmark_suffix(path):
            return read_landmarks(path).points, np.zeros((0, 3))
        mesh = read_mesh(path)
    except BadFileError as error:
        return str(error)
    assert mesh.vertices[mesh.triangles].shape == (len(mesh.triangles), 3, 3)
    assert mesh.colors is None or mesh.colors.shape == mesh.vertices.shape
    return mesh.vertices, mesh.triangles


def read_file_variants(path: Path, contents):
    """Write each of `contents` to `path` and read it. A crash leaves its input in `path`."""
    results = []
    for content in contents:
        path.write_bytes(content)
        results.append(read_geometry_or_error(path))
    return results

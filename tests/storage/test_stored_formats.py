"""Backward compatibility: files of every released format version must still load.

`stored/N` holds one immutable directory of each kind, as format version N wrote it.
"""

import json
import shutil

import numpy as np
import pytest

from core.datasets.dataset import open_dataset
from core.editing.project import open_project
from core.errors import StudioError
from core.models.bundle import read_model
from core.progress import finish
from core.storage.versioned_json import FORMAT_VERSIONS
from core.tasks.train import resume_training
from core.training.run_log import read_run_log
from tests.support.paths import STORED_DIRECTORY

LOADERS = {
    "dataset": open_dataset,
    "run": lambda directory: finish(resume_training(directory.parent / "dataset", directory)),
    "model": read_model,
    "project": open_project,
}


@pytest.fixture(params=sorted(path.name for path in STORED_DIRECTORY.iterdir()))
def version_directory(request, tmp_path):
    return shutil.copytree(STORED_DIRECTORY / request.param, tmp_path / "stored")


def read_expected(version_directory):
    return json.loads((version_directory / "expected.json").read_text())


@pytest.mark.parametrize("kind", LOADERS)
def test_current_format_version_has_stored_fixture(kind):
    assert (STORED_DIRECTORY / str(FORMAT_VERSIONS[kind]) / kind / f"{kind}.json").exists()


def test_stored_dataset_and_model_reproduce_recorded_output(version_directory):
    dataset = open_dataset(version_directory / "dataset")
    model = read_model(version_directory / "model")
    expected = read_expected(version_directory)
    assert dataset.format_summary() == expected["dataset"]
    vertices = dataset.load_shape(dataset.entries[0])[0]
    assert np.allclose(vertices[::50], expected["face"], atol=1e-3)
    assert np.allclose(model.predict(vertices)[::50], expected["reconstruction"], atol=1e-3)


def test_stored_paused_run_resumes_to_recorded_error(version_directory):
    assert read_run_log(version_directory / "run").state == "paused"
    assert LOADERS["run"](version_directory / "run").validation_error_mm == pytest.approx(
        read_expected(version_directory)["run_mm"], rel=0.02
    )


def test_stored_project_keeps_edits_landmarks_and_model(version_directory):
    project = open_project(version_directory / "project")
    before, after = project.scans[0].versions
    assert np.allclose(after.mesh.vertices - before.mesh.vertices, [0, 0, 2])
    assert after.unit == "mm"
    assert after.landmarks["nose tip"].tolist() == [1, 2, 3]
    assert after.mesh.colors.shape == after.mesh.vertices.shape
    assert len(after.measurements) == 1
    assert read_model(project.models[0].directory).task == "represent"


@pytest.mark.parametrize("kind", LOADERS)
def test_newer_format_version_raises_error(kind, version_directory):
    (version_directory / kind / f"{kind}.json").write_text(
        json.dumps({"format_version": FORMAT_VERSIONS[kind] + 1})
    )
    with pytest.raises(StudioError, match="written by a newer Face Studio"):
        LOADERS[kind](version_directory / kind)

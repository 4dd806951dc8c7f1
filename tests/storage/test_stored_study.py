"""`stored/1/study`: a prepared dataset of version 1, with each method's model and paused runs.

Version 0.1.0 wrote them on a template of 126 vertices, and `expected.json` holds its results.
"""

import json
import shutil

import numpy as np
import pytest

from core.datasets.dataset import open_dataset
from core.models.bundle import read_model
from core.progress import finish
from core.tasks.tables import write_paper_tables
from core.tasks.train import resume_training
from core.training.run_log import read_run_log
from tests.support.paths import STORED_DIRECTORY

STUDY_DIRECTORY = STORED_DIRECTORY / "1/study"
EXPECTED = json.loads((STUDY_DIRECTORY / "expected.json").read_text())


def test_prepared_dataset_keeps_its_settings_attributes_and_levels():
    dataset = open_dataset(STUDY_DIRECTORY / "prepared")
    assert dataset.format_summary() == EXPECTED["dataset"]
    assert dataset.preprocessing.registered
    assert dataset.preprocessing.table == "subjects.csv"
    assert dataset.attributes["p2"] == {"age": 30}
    assert [len(level.source_indices) for level in dataset.template.levels] == EXPECTED["levels"]


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_model_reproduces_released_output(name):
    dataset = open_dataset(STUDY_DIRECTORY / "prepared")
    model = read_model(STUDY_DIRECTORY / "models" / name)
    label = model.labels[-1] if model.labels else None
    vertices = model.predict(dataset.load_shape(dataset.entries[0])[0], label)
    assert np.allclose(vertices[::12], EXPECTED["models"][name], atol=0.01)


def resume_stored_run(stage, run_directory):
    """Return the number of validations before the pause, and all errors after resuming."""
    shutil.copytree(STUDY_DIRECTORY / "runs" / stage, run_directory)
    paused_log = read_run_log(run_directory)
    assert paused_log.state == "paused"
    finish(resume_training(STUDY_DIRECTORY / "prepared", run_directory, "cpu"))
    records = read_run_log(run_directory).validation_records
    return len(paused_log.validation_records), [record["validation_mm"] for record in records]


RAWSCAN_STAGES = [stage for stage in EXPECTED["runs"] if stage.startswith("rawscan")]


@pytest.mark.parametrize("stage", sorted(set(EXPECTED["runs"]) - set(RAWSCAN_STAGES)))
def test_paused_run_resumes_with_the_released_errors(stage, tmp_path):
    _, errors_mm = resume_stored_run(stage, tmp_path / "run")
    assert errors_mm == pytest.approx(EXPECTED["runs"][stage], rel=0.002)


@pytest.mark.parametrize("stage", RAWSCAN_STAGES)
def test_paused_rawscan_run_resumes_and_ends_no_worse_than_released(stage, tmp_path):
    """Its remaining steps draw people from the current population, not the released one."""
    paused_count, errors_mm = resume_stored_run(stage, tmp_path / "run")
    expected_mm = EXPECTED["runs"][stage]
    assert paused_count < len(errors_mm) == len(expected_mm)
    assert errors_mm[:paused_count] == pytest.approx(expected_mm[:paused_count], rel=0.002)
    assert errors_mm[-1] <= expected_mm[-1]


def test_tables_resumes_from_stored_directory(tmp_path):
    output_directory = shutil.copytree(STUDY_DIRECTORY / "tables", tmp_path / "tables")
    steps = write_paper_tables(STUDY_DIRECTORY / "prepared", output_directory, minutes=0.5)
    assert next(steps).note.startswith("Training 3DFaceGAN")

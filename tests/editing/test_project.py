import json

import numpy as np
import pytest

from core.editing.document import Document
from core.editing.keyframe import Keyframe, ScannedSkin
from core.editing.project import Project, SavedScan, open_project, save_project
from core.errors import BadFileError, StudioError
from tests.editing.factories import EDITS, create_sphere, snapshot_document
from tests.support.paths import STORED_DIRECTORY


def test_project_round_trips_after_move_and_resave_deletes_unreferenced_arrays(tmp_path):
    original = Document(create_sphere(2))
    edited = original
    for apply_edit in EDITS.values():
        edited = apply_edit(edited, edited.mesh.vertices[7])
    scan = SavedScan("a & b", (original, edited))
    save_project(Project([scan], view={"x": 1}), tmp_path / "saved")
    directory = (tmp_path / "saved").rename(tmp_path / "moved")
    project = open_project(directory)
    snapshots = [snapshot_document(document) for document in project.scans[0].versions]
    assert snapshots == [snapshot_document(original), snapshot_document(edited)]
    assert project.scans[0].name == "a & b"
    assert project.view == {"x": 1}

    (directory / "parts/notes.txt").write_text("a user's file")
    save_project(Project([SavedScan("a", (original,))]), directory)
    assert len(list((directory / "parts").iterdir())) == 1 + len(list(original.iter_mesh_arrays()))


def test_resaved_version_1_project_has_identical_scan_records(tmp_path):
    stored_directory = STORED_DIRECTORY / "1/project"
    save_project(open_project(stored_directory), tmp_path / "project")
    expected = json.loads((stored_directory / "project.json").read_text())
    actual = json.loads((tmp_path / "project/project.json").read_text())
    assert json.dumps(actual["scans"]) == json.dumps(expected["scans"])


def test_save_rejects_nonempty_directory_without_project(tmp_path):
    (tmp_path / "notes.txt").write_text("a user's file")
    with pytest.raises(StudioError, match="already exists"):
        save_project(Project([]), tmp_path)


def test_open_rejects_model_path_outside_project(tmp_path):
    content = {"format_version": 1, "scans": [], "view": {}, "models": [["m", "../.."]]}
    (tmp_path / "project.json").write_text(json.dumps(content))
    with pytest.raises(BadFileError, match="not its own"):
        open_project(tmp_path)


def test_keyframes_round_trip_and_invalid_weights_are_rejected(tmp_path):
    vertices = create_sphere(1).vertices
    skin = ScannedSkin(np.arange(48, dtype=np.uint8).reshape(4, 4, 3))
    keyframes = (
        Keyframe(vertices, None, {skin: 0.25, 7: 0.75}),
        Keyframe(2 * vertices, np.ones(vertices.shape, np.uint8), {skin: 1.0}),
    )
    save_project(Project([], keyframes=keyframes), tmp_path / "project")
    first, second = open_project(tmp_path / "project").keyframes
    (restored_skin,) = second.skin_weights
    assert np.array_equal(restored_skin.face_image, skin.face_image)
    assert first.skin_weights == {restored_skin: 0.25, 7: 0.75}
    assert first.colors is None
    assert np.array_equal(second.vertices, 2 * vertices)
    assert np.array_equal(second.colors, keyframes[1].colors)

    save_project(Project([], keyframes=(Keyframe(vertices, None, {}),)), tmp_path / "project")
    with pytest.raises(BadFileError):
        open_project(tmp_path / "project")

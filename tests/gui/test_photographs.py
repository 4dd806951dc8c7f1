import numpy as np
from PIL import Image

from app.launch import wait_for_jobs
from app.state.preferences import get_recent_paths
from app.views.face_dialog import FaceDialog
from core.editing.project import open_project
from tests.support.gui_driver import (
    click_button,
    click_position,
    compute_skin_fraction,
    drop_files,
    grab_viewport_pixels,
    open_tab,
)
from tests.support.photographs import create_group_photograph


def test_dropped_photograph_is_shown_but_neither_measured_nor_saved(window, tmp_path):
    path = tmp_path / "group.png"
    Image.fromarray(create_group_photograph()).save(path)
    scan_store = window.session.scan_store
    drop_files(window, path)
    wait_for_jobs(window)
    first_button, _ = window.findChild(FaceDialog).face_buttons
    first_button.click()
    wait_for_jobs(window)
    item = scan_store.selected
    assert (item.registration.source, item.registration.status) == ("photo", "ok")
    assert compute_skin_fraction(grab_viewport_pixels(window.workspace.view)[0]) > 0.2
    assert path not in get_recent_paths()

    edit = open_tab(window, "Edit")
    click_button(edit, "Measure")
    click_position(edit.view.plotter, 0.45, 0.5)
    click_position(edit.view.plotter, 0.55, 0.5)
    wait_for_jobs(window)
    assert not item.document.measurements
    assert "cannot be measured" in edit.canvas.readout_label.text()

    morph = open_tab(window, "Morph")
    morph.state.add_keyframe()
    morph.state.position.set_value((0.0, 0.0))
    morph.state.add_keyframe()
    assert morph.state.sources[1].item is item
    assert [keyframe.uses_photograph for keyframe in morph.state.keyframes] == [True, False]
    window.project.save_project(tmp_path / "project")
    empty_item = scan_store.add_photograph(np.zeros((240, 320, 3), np.uint8), "Visitor")
    wait_for_jobs(window)
    assert [scan.name for scan in open_project(tmp_path / "project").scans] == ["Sample face"]
    assert len(open_project(tmp_path / "project").keyframes) == 1
    assert empty_item not in scan_store.items
    assert "No face was found in Visitor" in window.banner.messages[-1]


def test_dropped_media_and_scans_dropped_in_present_are_not_added_to_recent_paths(window, tmp_path):
    paths = [tmp_path / name for name in ("visitor.MP4", "visitor.heic", "scan.ply")]
    for path in paths:
        path.touch()
    drop_files(window, *paths)
    wait_for_jobs(window)
    assert [path.name for path in get_recent_paths() if path in paths] == ["scan.ply"]
    window.show_workspace("present")
    drop_files(window, visitor_path := paths[2].rename(tmp_path / "visitor.ply"))
    assert visitor_path not in get_recent_paths()

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from app.launch import wait_for_jobs
from core.io.meshes import read_mesh, write_mesh
from tests.support.gltf_files import parse_glb
from tests.support.gui_driver import (
    click_button,
    compute_changed_fraction,
    grab_pixels,
    grab_viewport_pixels,
    mock_save_dialog,
    open_tab,
)
from tests.support.scan_factories import simulate_scan
from tests.support.textured_meshes import apply_pattern_texture


def export_mesh(window, monkeypatch, path):
    mock_save_dialog(monkeypatch, path)
    window.commands["Export mesh…"].trigger()
    wait_for_jobs(window)
    return path


def count_blue_pixels(image):
    return (image[..., 2] > 2 * image[..., 0] + 20).sum()


def test_workspaces_move_and_export_the_textured_scan_itself(window, tmp_path, monkeypatch):
    mesh = simulate_scan(101).mesh
    scan = apply_pattern_texture(mesh.vertices, mesh.triangles)
    write_mesh(tmp_path / "scan.obj", scan)
    window.open_paths([tmp_path / "scan.obj"])
    window.session.scan_store.remove_scan(window.session.scan_store.items[0])
    translate = open_tab(window, "Translate")
    wait_for_jobs(window)
    translate.view.setFixedSize(500, 300)
    scan_pixels, result_pixels = grab_viewport_pixels(translate.view)
    assert np.abs(result_pixels - scan_pixels).max() <= 1
    # Rasterization rounds differently in each viewport, so the exact comparison uses only one.
    click_button(translate, "Wipe")
    wipe_images = []
    for position in (0, 1):
        translate.state.wipe_position.set_value(position)
        wipe_images.append(grab_pixels(translate.view)[:, 5:-5])
    assert wipe_images[0].std() > 20
    assert np.array_equal(*wipe_images)
    click_button(translate, "Side by side")
    exported = read_mesh(export_mesh(window, monkeypatch, tmp_path / "rest.ply"))
    assert np.allclose(exported.vertices[: len(scan.vertices)], scan.vertices, atol=0.01)

    # The smallest step draws the rig, which must continue from the scan without a jump.
    slider = translate.sliders.sliders["surprise"]
    slider.setValue(1)
    assert compute_changed_fraction(scan_pixels, grab_viewport_pixels(translate.view)[1]) < 0.003
    QTest.keyClick(slider, Qt.Key.Key_End)
    surprised_pixels = grab_viewport_pixels(translate.view)[1]
    assert compute_changed_fraction(scan_pixels, surprised_pixels) > 0.03
    root, _ = parse_glb(export_mesh(window, monkeypatch, tmp_path / "surprised.glb"))
    materials = {material["name"]: material for material in root["materials"]}
    assert "teeth" in materials
    assert "baseColorTexture" in materials["skin"]["pbrMetallicRoughness"]
    head_vertices = translate.face.vertices
    click_button(translate, "Raw")
    raw_pixels = grab_viewport_pixels(translate.view)[1]
    assert compute_changed_fraction(surprised_pixels, raw_pixels) > 0.05
    raw_mesh = read_mesh(export_mesh(window, monkeypatch, tmp_path / "raw.ply"))
    assert len(raw_mesh.vertices) == len(head_vertices)
    assert not np.allclose(translate.face.vertices, head_vertices, atol=0.05)

    edit = open_tab(window, "Edit")
    edit.view.setFixedSize(250, 250)
    scan_pixels = grab_pixels(edit.view)
    click_button(edit, "Reshape")
    wait_for_jobs(window)
    assert edit.tool.face.head.head.is_scan
    assert np.array_equal(grab_pixels(edit.view), scan_pixels)

    morph = open_tab(window, "Morph")
    morph.view.setFixedSize(250, 250)
    wait_for_jobs(window)
    images = {}
    for value in (1, 1000, 500):
        morph.slider.setValue(value)
        images[value] = morph.face.head.parts["face"].texture.image.astype(int)
    assert np.abs(images[1] - images[1000]).mean() > 10
    assert np.abs(images[500] - (images[1] + images[1000]) / 2).mean() == pytest.approx(0, abs=1)
    morph.slider.setValue(1000)
    untinted_pixels = grab_pixels(morph.view)
    click_button(morph, "Added parts in blue")
    assert count_blue_pixels(grab_pixels(morph.view)) > count_blue_pixels(untinted_pixels) + 2000
    morph.slider.setValue(0)
    wait_for_jobs(window)
    assert morph.face.head.head is translate.head_store.request_scan_head(
        window.session.scan_store.selected
    )
    assert not window.banner.messages

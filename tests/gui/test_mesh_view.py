from dataclasses import replace

import numpy as np
import pytest
import shiboken6
import trimesh
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QWidget

from app.jobs.heads import RenderableHead
from app.views.mesh_view import MeshView
from app.views.rig_layer import HeadStyle
from core.inference.heads.rig_buffers import RigBuffers
from core.mesh.align import IDENTITY
from core.mesh.mesh import Mesh, Texture
from core.mesh.render_buffers import build_render_buffers
from tests.support.gui_driver import LEFT_BUTTON, compute_changed_fraction, grab_pixels
from tests.support.scan_factories import create_sphere
from tests.support.split_rig import SplitRig

SKIN_COLOR = (200, 150, 120)


@pytest.fixture
def view(qapp):
    mesh_view = MeshView(1)
    mesh_view.resize(200, 200)
    mesh_view.show()
    yield mesh_view
    mesh_view.release_resources()
    shiboken6.delete(mesh_view)


def create_sphere_rig(color, part_name="skin"):
    sphere = create_sphere()
    texture = Texture(np.full((2, 2, 3), color, np.uint8), np.zeros((len(sphere.triangles), 3, 2)))
    return RigBuffers(SplitRig(replace(sphere, texture=texture), [part_name]))


def draw_head(view, full, light=None, **style):
    head = RenderableHead(full, light or full)
    view.viewports[0].show_head(head, create_sphere().vertices, HeadStyle(**style))
    view.request_redraw()
    return grab_pixels(view)


def test_lighting_preserves_texture_brightness_and_highlights_a_black_eye(view):
    rig = create_sphere_rig(SKIN_COLOR)
    assert draw_head(view, rig)[100, 100] == pytest.approx(SKIN_COLOR, rel=0.08)
    painted_parts = create_sphere_rig((40, 90, 160)).rig.parts
    repainted = draw_head(view, rig, painted_parts=painted_parts)
    assert repainted[100, 100] == pytest.approx((40, 90, 160), rel=0.1)
    highlight_region = np.s_[70:100, 70:100]
    assert draw_head(view, create_sphere_rig(0, "eyes"))[highlight_region].max() > 200
    assert draw_head(view, create_sphere_rig(0, "skin"))[highlight_region].max() < 30


def test_light_rig_is_drawn_only_while_the_mouse_button_is_down(view, qtbot):
    widget = QWidget()
    QTest.mousePress(widget, LEFT_BUTTON)
    dragged = draw_head(view, create_sphere_rig((200, 0, 0)), create_sphere_rig((0, 0, 200)))
    exported_color = view.render_image(200, 200).pixelColor(100, 100)
    view.request_redraw()
    QTest.mouseRelease(widget, LEFT_BUTTON)
    assert dragged[100, 100].argmax() == 2
    assert exported_color.red() > 150
    qtbot.waitUntil(lambda: grab_pixels(view)[100, 100].argmax() == 0)


def test_point_cloud_looks_like_the_lit_surface(view):
    dense_sphere = trimesh.creation.icosphere(5, radius=90)
    sphere = Mesh(np.array(dense_sphere.vertices), np.array(dense_sphere.faces))
    images = []
    for mesh in (sphere, Mesh(sphere.vertices, sphere.triangles[:0])):
        view.viewports[0].show_scan(build_render_buffers(mesh), IDENTITY, colored=True)
        view.request_redraw()
        images.append(grab_pixels(view)[55:145, 55:145])
    assert np.ptp(images[0][..., 0]) > 60
    assert compute_changed_fraction(*images) < 0.02

"""Render rigs under the window's lighting. This needs a display, such as that of `xvfb-run`."""

import numpy as np
from PIL import Image, ImageQt
from scipy.spatial.transform import Rotation

from app.jobs.heads import RenderableHead
from app.launch import get_application
from app.views.mesh_view import MeshView
from app.views.rig_layer import HeadStyle
from core.inference.heads.rig import HeadRig
from core.inference.heads.rig_buffers import RigBuffers
from core.mesh.mesh import Points

BACKGROUND_COLOR = "#2b2f36"
SUPERSAMPLING = 2
PROCEDURAL_FLATNESS = 0.2


class HeadRenderer:
    def __init__(self, size: tuple[int, int]) -> None:
        """`size` is the width and height of each image, in pixels."""
        application = get_application()
        self._size = size
        self._view = MeshView(1)
        self._view.plotter.set_background(BACKGROUND_COLOR)
        self._view.show()
        application.processEvents()

    def set_rig(self, rig: HeadRig, flatness: float = PROCEDURAL_FLATNESS) -> None:
        """`flatness` is 1 for colors that already contain shading, as those of a scan do."""
        buffers = RigBuffers(rig)
        self._head = RenderableHead(buffers, buffers)
        self._style = HeadStyle(flatness=flatness)

    def render_head(
        self, face_vertices: Points, yaw_degrees: float, center_mm: Points, distance_mm: float
    ) -> Image.Image:
        """Return an RGB image from a camera that is `yaw_degrees` towards the subject's left."""
        offset = Rotation.from_euler("y", yaw_degrees, degrees=True).apply([0, 0, distance_mm])
        self._view.viewports[0].show_head(self._head, face_vertices, self._style)
        self._view.set_camera([center_mm + offset, center_mm, np.array([0, 1, 0])])
        width, height = self._size
        image = self._view.render_image(SUPERSAMPLING * width, SUPERSAMPLING * height)
        return ImageQt.fromqimage(image).convert("RGB").reduce(SUPERSAMPLING)

    def close(self) -> None:
        self._view.release_resources()

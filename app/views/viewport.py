"""One 3D viewport, which draws a scan, a face or head, and their overlays from arrays."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyvista as pv
from vtkmodules.vtkRenderingCore import vtkTextActor

from app.jobs.heads import LightScan, RenderableHead
from app.views.annotation_layer import Annotation, AnnotationLayer
from app.views.mesh_layer import MeshLayer, SurfaceLayer, TextureCache
from app.views.portrait_shader import SKIN_MATERIAL, install_portrait_shader, set_material
from app.views.rig_layer import HeadStyle, RigLayer
from app.views.scan_layer import ScanLayer
from app.views.wipe import Wipe, compute_view_ray
from core.mesh.align import Transform
from core.mesh.colors import DEFAULT_COLOR, MOUTH_COLOR
from core.mesh.mesh import Array, Points
from core.mesh.render_buffers import RenderBuffers
from core.template.mouth_cavity import create_mouth_cavity
from core.template.template import Template

MARKER_COLOR = "#ff3d7f"
LANDMARK_COLOR = "#19a0ff"
DEFAULT_HEAD_STYLE = HeadStyle()


class _HeadRequest(NamedTuple):
    head: RenderableHead
    face_vertices: Points
    style: HeadStyle


class Viewport:
    def __init__(self, renderer: Any, pixel_ratio: float, textures: TextureCache) -> None:
        self.renderer = renderer
        # Only the markers use this light. Surfaces have the portrait shader's.
        renderer.add_light(pv.Light(position=(-0.55, 0.6, 0.8), light_type="camera light"))
        self._face_layer = MeshLayer(renderer, DEFAULT_COLOR)
        install_portrait_shader(self._face_layer.actor, draws_points=False)
        self._overlay_layer = MeshLayer(renderer, DEFAULT_COLOR)
        install_portrait_shader(self._overlay_layer.actor, draws_points=False)
        self._mouth_layer = MeshLayer(renderer, MOUTH_COLOR)
        self._scan_layer = ScanLayer(renderer, textures)
        self._unchanged_scan_layer = ScanLayer(renderer, textures)
        self._original_rig_layer = RigLayer(renderer, textures)
        self._full_rig_layer = RigLayer(renderer, textures)
        self._light_rig_layer = RigLayer(renderer, textures)
        self._line_layer = MeshLayer(renderer, MARKER_COLOR)
        self._line_layer.actor_property.lighting = False
        self._line_layer.actor_property.line_width = 2.5 * pixel_ratio
        self._crosshair = _create_crosshair(pixel_ratio)
        self._wipe = Wipe(renderer, self._get_scan_actors, self._get_result_actors)
        self._landmark_layer = MeshLayer(renderer, LANDMARK_COLOR, 7 * pixel_ratio)
        self._marker_layer = MeshLayer(renderer, MARKER_COLOR, 11 * pixel_ratio)
        self._mouth_layer.actor_property.lighting = False
        for layer in (self._landmark_layer, self._marker_layer):
            layer.actor_property.ambient = 0.6
            layer.actor_property.diffuse = 0.8
        self._annotation_layer = AnnotationLayer(renderer, pixel_ratio, self.project_points)
        self._head: _HeadRequest | None = None
        renderer.AddObserver("StartEvent", self._prepare_render)

    def show_scan(
        self,
        scan: RenderBuffers,
        transform: Transform,
        colored: bool,
        light_scan: LightScan | None = None,
    ) -> None:
        """`light_scan` is drawn instead during a drag."""
        self._scan_layer.show_scan(scan, transform, colored, light_scan)

    def hide_scan(self) -> None:
        self._scan_layer.hide_scan()

    def show_original_head(
        self, head: RenderableHead, face_vertices: Points, style: HeadStyle
    ) -> None:
        """Show `head` instead of the scan, and so on the wipe's left side, until `clear`."""
        self._scan_layer.hide_scan()
        self._original_rig_layer.show_rig(head.full, face_vertices, style)

    def show_unchanged_scan(
        self,
        scan: RenderBuffers,
        transform: Transform,
        colored: bool,
        light_scan: LightScan | None = None,
    ) -> None:
        """Like `show_scan`, but instead of the face or head, and so on the wipe's right side."""
        self._hide_result()
        self._unchanged_scan_layer.show_scan(scan, transform, colored, light_scan)

    def update_scan_vertices(
        self, vertex_indices: Array, vertices: Points, normals: Points
    ) -> None:
        """Copy `vertex_indices` of the mesh's (V, 3) `vertices` and `normals` to the display."""
        self._scan_layer.update_vertices(vertex_indices, vertices, normals)

    def highlight_vertices(self, selection_mask: Array | None) -> None:
        """Highlight the (V,) `selection_mask` of the scan's mesh; None clears the highlight."""
        self._scan_layer.highlight_vertices(selection_mask)

    def show_head(
        self, head: RenderableHead, face_vertices: Points, style: HeadStyle = DEFAULT_HEAD_STYLE
    ) -> None:
        """Show `head`, deformed to (V, 3) `face_vertices`, instead of a registered face."""
        self._hide_result()
        self._head = _HeadRequest(head, face_vertices, style)

    def update_layers(self, use_light_meshes: bool) -> None:
        """Deform the head, and select the meshes that the next frame draws."""
        self._scan_layer.update_visibility(use_light_meshes)
        self._unchanged_scan_layer.update_visibility(use_light_meshes)
        self._full_rig_layer.hide_rig()
        self._light_rig_layer.hide_rig()
        if self._head:
            head, face_vertices, style = self._head
            if use_light_meshes and head.light is not head.full:
                self._light_rig_layer.show_rig(head.light, face_vertices, style)
            else:
                self._full_rig_layer.show_rig(head.full, face_vertices, style)

    def show_lines(self, lines: list[Points]) -> None:
        self._line_layer.actor.visibility = bool(lines)
        if lines:
            end_indices = np.cumsum([len(line) for line in lines])
            cells = [
                [len(line), *range(end - len(line), end)]
                for line, end in zip(lines, end_indices, strict=True)
            ]
            self._line_layer.poly_data.shallow_copy(
                pv.PolyData(np.concatenate(lines), lines=np.concatenate(cells))
            )

    @property
    def annotations(self) -> Sequence[Annotation]:
        return self._annotation_layer.annotations

    def show_annotations(self, annotations: Sequence[Annotation]) -> None:
        """Draw `annotations` in their order, over every surface."""
        self._annotation_layer.annotations = annotations

    def set_crosshair_visible(self, visible: bool) -> None:
        if visible:
            self.renderer.AddViewProp(self._crosshair)
        else:
            self.renderer.RemoveViewProp(self._crosshair)

    def project_points(self, points: Points) -> Array:
        """Return the (N, 2) viewport coordinates in [-1, 1] of (N, 3) world-space `points`."""
        camera = self.renderer.GetActiveCamera()
        aspect_ratio = self.renderer.GetTiledAspectRatio()
        matrix = pv.array_from_vtkmatrix(
            camera.GetCompositeProjectionTransformMatrix(aspect_ratio, -1, 1)
        )
        clip_coordinates = points @ matrix[:, :3].T + matrix[:, 3]
        return clip_coordinates[:, :2] / clip_coordinates[:, 3:]

    def show_face(
        self,
        template: Template,
        vertices: Points,
        normals: Points,
        colors: Array | None,
        flatness: float,
    ) -> None:
        """Show a registered face. `flatness` is 0 to emphasize shape and 1 to preserve `colors`."""
        self._hide_result()
        self._face_layer.set_geometry(vertices, template.triangles, normals)
        self._face_layer.set_colors(colors)
        set_material(self._face_layer.actor, SKIN_MATERIAL, flatness)
        if len(template.lips):
            cavity = create_mouth_cavity(vertices[template.lips])
            self._mouth_layer.set_geometry(cavity.vertices, cavity.triangles)

    def show_overlay(
        self,
        vertices: Points,
        triangles: Array,
        normals: Points,
        color: tuple[int, int, int],
        opacity: float,
    ) -> None:
        """Show a translucent surface in addition to the face. Call it after `show_face`."""
        layer = self._overlay_layer
        layer.set_geometry(vertices, triangles, normals)
        set_material(layer.actor, SKIN_MATERIAL, flatness=0)
        layer.actor_property.color = pv.Color(color).float_rgb
        layer.actor_property.opacity = opacity
        layer.actor_property.backface_culling = True

    def set_wipe(self, x_fraction: float | None) -> None:
        """Show the scan left of `x_fraction` (0 to 1) and the face right of it; None disables."""
        self._wipe.set_position(x_fraction)

    def show_landmarks(self, points: Points | None) -> None:
        _show_points(self._landmark_layer, points)

    def show_marker(self, point: Array | None) -> None:
        _show_points(self._marker_layer, None if point is None else point[None])

    def clear(self) -> None:
        self.show_annotations(())
        self._scan_layer.hide_scan()
        self._original_rig_layer.hide_rig()
        self._hide_result()
        for layer in (self._line_layer, self._landmark_layer, self._marker_layer):
            layer.actor.visibility = False

    def count_cells(self) -> int:
        """Return the number of triangles and points in all surfaces, hidden ones included."""
        actors = self._get_scan_actors() + self._get_result_actors()
        return sum(actor.mapper.GetInput().GetNumberOfCells() for actor in actors)

    def compute_ray(self, x: float, y: float) -> tuple[Array, Array]:
        """Return `(origin, direction)` of the ray through viewport point (x, y) in [-1, 1]."""
        return compute_view_ray(self.renderer, x, y)

    def _hide_result(self) -> None:
        self._head = None
        self._unchanged_scan_layer.hide_scan()
        self._face_layer.actor.visibility = False
        self._overlay_layer.actor.visibility = False
        self._mouth_layer.actor.visibility = False

    def _get_scan_actors(self) -> list[Any]:
        surfaces = [*self._scan_layer.surfaces, *self._original_rig_layer.surfaces.values()]
        return [actor for surface in surfaces for actor in surface.actors]

    def _get_result_actors(self) -> list[Any]:
        actors = [actor for surface in self._get_result_surfaces() for actor in surface.actors]
        return [self._face_layer.actor, self._mouth_layer.actor, *actors]

    def _get_result_surfaces(self) -> list[SurfaceLayer]:
        return [
            *self._unchanged_scan_layer.surfaces,
            *self._full_rig_layer.surfaces.values(),
            *self._light_rig_layer.surfaces.values(),
        ]

    def _prepare_render(self, renderer: Any, _event: str) -> None:
        # The viewports share a camera, so each resets its clipping range before it renders.
        renderer.ResetCameraClippingRange()
        camera = renderer.GetActiveCamera()
        height_mm = 2 * camera.GetDistance() * math.tan(math.radians(camera.GetViewAngle() / 2))
        if camera.GetParallelProjection():
            height_mm = 2 * camera.GetParallelScale()
        self._annotation_layer.update_image()
        for surface in self._scan_layer.surfaces + self._get_result_surfaces():
            surface.update_point_size(renderer.GetSize()[1] / height_mm)


def _create_crosshair(pixel_ratio: float) -> vtkTextActor:
    actor = vtkTextActor()
    actor.SetInput("+")
    text_property = actor.GetTextProperty()
    text_property.color = pv.Color(MARKER_COLOR).float_rgb
    text_property.font_size = round(30 * pixel_ratio)
    text_property.SetJustificationToCentered()
    text_property.SetVerticalJustificationToCentered()
    actor.GetPositionCoordinate().SetCoordinateSystemToNormalizedViewport()
    actor.SetPosition(0.5, 0.5)
    return actor


def _show_points(layer: MeshLayer, points: Points | None) -> None:
    layer.actor.visibility = False
    if points is not None:
        layer.set_geometry(points + np.array([0, 0, 0.7]))  # 0.7 mm in front of the surface

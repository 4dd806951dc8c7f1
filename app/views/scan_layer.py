"""Draws a scan, or its light copy during a drag."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyvista as pv

from app.jobs.heads import LightScan
from app.views.mesh_layer import WHITE, SurfaceLayer, TextureCache
from core.mesh.align import Transform
from core.mesh.colors import DEFAULT_COLOR
from core.mesh.mesh import Array, Points
from core.mesh.render_buffers import RenderBuffers

HIGHLIGHT_COLOR = (255, 110, 40)


class _ScanAppearance(NamedTuple):
    buffers: RenderBuffers
    colors: Array | None
    image: Array | None


class ScanLayer:
    def __init__(self, renderer: Any, textures: TextureCache) -> None:
        self._full = SurfaceLayer(renderer, textures)
        self._light = SurfaceLayer(renderer, textures)
        self.surfaces = [self._full, self._light]
        self._appearance: _ScanAppearance | None = None
        """None while the scan is hidden."""
        self._has_light_scan = False
        self._is_deformed = False

    def show_scan(
        self,
        scan: RenderBuffers,
        transform: Transform,
        colored: bool,
        light_scan: LightScan | None,
    ) -> None:
        if scan is not self._full.buffers or self._is_deformed:
            self._is_deformed = False
            # Subtract the first vertex: float32 is precise enough only near the origin.
            self._full.set_buffers(scan, scan.vertices - scan.vertices[0], scan.normals)
        self._full.set_transform(replace(transform, translation=transform(scan.vertices[0])))
        self._appearance = _apply_appearance(self._full, scan, colored)
        self._has_light_scan = light_scan is not None
        if light_scan:
            buffers = light_scan.buffers
            if buffers is not self._light.buffers:
                self._light.set_buffers(buffers, buffers.vertices, buffers.normals)
            self._light.set_transform(light_scan.to_scan.compose_with(transform))
            _apply_appearance(self._light, buffers, colored)

    def hide_scan(self) -> None:
        self._appearance = None

    def update_visibility(self, use_light_mesh: bool) -> None:
        is_visible = self._appearance is not None
        shows_light_scan = use_light_mesh and self._has_light_scan
        self._full.set_visible(is_visible and not shows_light_scan)
        self._light.set_visible(is_visible and shows_light_scan)

    def update_vertices(self, vertex_indices: Array, vertices: Points, normals: Points) -> None:
        """Copy `vertex_indices` of the mesh's (V, 3) `vertices` and `normals` to the display."""
        assert self._appearance
        buffers = self._appearance.buffers
        poly_data = self._full.poly_data
        buffer_indices, mesh_indices = buffers.find_buffer_indices(vertex_indices)
        self._is_deformed = True
        poly_data.points[buffer_indices] = vertices[mesh_indices] - buffers.vertices[0]
        vtk_normals = poly_data.GetPointData().GetNormals()
        pv.convert_array(vtk_normals)[buffer_indices] = normals[mesh_indices]
        vtk_normals.Modified()

    def highlight_vertices(self, selection_mask: Array | None) -> None:
        """Highlight the (V,) `selection_mask` of the scan's mesh; None clears the highlight."""
        assert self._appearance
        buffers, colors, image = self._appearance
        flatness = colors is not None or image is not None
        if selection_mask is not None:
            if colors is None:
                colors = np.array(DEFAULT_COLOR if image is None else WHITE, np.uint8)
            colors = np.array(np.broadcast_to(colors, buffers.vertices.shape), order="C")
            colors[np.flatnonzero(buffers.gather_values(selection_mask))] = HIGHLIGHT_COLOR
        self._full.set_appearance(colors, image, flatness)


def _apply_appearance(surface: SurfaceLayer, scan: RenderBuffers, colored: bool) -> _ScanAppearance:
    colors = scan.colors if colored else None
    image = scan.image if colored else None
    surface.set_appearance(colors, image, flatness=colors is not None or image is not None)
    return _ScanAppearance(scan, colors, image)

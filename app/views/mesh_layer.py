"""VTK actors that draw arrays."""

from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyvista as pv
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkRenderingCore import vtkActor, vtkPolyDataMapper, vtkTexture

from app.views.portrait_shader import SKIN_MATERIAL, Material, install_portrait_shader, set_material
from core.mesh.align import Transform
from core.mesh.colors import DEFAULT_COLOR, UNSCANNED_COLOR
from core.mesh.mesh import Array, Points
from core.mesh.render_buffers import RenderBuffers

WHITE = (255, 255, 255)
MIN_POINT_SIZE_PIXELS = 2
MAX_POINT_SIZE_PIXELS = 48


class MeshLayer:
    """A VTK actor and the mesh that it owns."""

    def __init__(self, renderer: Any, color: object, point_size: float = 0) -> None:
        self.poly_data = pv.PolyData()
        # pyvista's own actors and mappers are many times slower to construct.
        self.actor = vtkActor(mapper=vtkPolyDataMapper(), visibility=False)
        self.actor.mapper.SetInputData(self.poly_data)
        self.actor.mapper.SetColorModeToDirectScalars()
        self.actor_property = self.actor.GetProperty()
        self.actor_property.SetInterpolationToPhong()
        self.actor_property.color = pv.Color(color).float_rgb
        self.actor_property.point_size = point_size or 3
        self.actor_property.render_points_as_spheres = bool(point_size)
        self._triangles: Array | None = None
        self._colors: Array | None = None
        renderer.AddActor(self.actor)

    def set_geometry(
        self, vertices: Points, triangles: Array | None = None, normals: Points | None = None
    ) -> None:
        """Set the mesh, reusing the cells if `triangles` is the previous call's object."""
        points = np.ascontiguousarray(vertices, np.float32)
        if triangles is not None and triangles is self._triangles:
            self.poly_data.GetPoints().SetData(numpy_to_vtk(points))
        else:
            self._colors = None
            self.poly_data.shallow_copy(
                pv.PolyData(points)
                if triangles is None or not len(triangles)
                else pv.PolyData.from_regular_faces(points, triangles)
            )
        self._triangles = triangles
        if normals is not None:
            self.poly_data.GetPointData().SetNormals(numpy_to_vtk(normals.astype(np.float32)))
        self.actor.visibility = True

    def reset_geometry(self) -> None:
        """Make the next `set_geometry` rebuild the cells and drop the point attributes."""
        self._triangles = None

    def set_colors(self, colors: Array | None) -> None:
        """Set (V, 3) uint8 `colors`, unless they are the previous call's object."""
        if colors is not self._colors:
            self._colors = colors
            scalars = None if colors is None else numpy_to_vtk(colors, deep=True)
            self.poly_data.GetPointData().SetScalars(scalars)
        self.actor.mapper.SetScalarVisibility(colors is not None)


class TextureCache:
    """Shares one GPU texture between the layers that draw the same image object."""

    def __init__(self) -> None:
        self._textures: WeakValueDictionary[int, _ImageTexture] = WeakValueDictionary()

    def get_texture(self, image: Array) -> "_ImageTexture":
        """Return the texture of (H, W, 3) uint8 `image`. It is cached while the caller holds it."""
        if (texture := self._textures.get(id(image))) is None:
            texture = self._textures[id(image)] = _ImageTexture(image)
        return texture


class _ImageTexture:
    def __init__(self, image: Array) -> None:
        self.image = image
        """Held so that its id is not reused while this texture is cached."""
        height, width, channel_count = image.shape
        image_data = vtkImageData(dimensions=(width, height, 1))
        image_data.GetPointData().SetScalars(numpy_to_vtk(image.reshape(-1, channel_count)))
        self.vtk_texture = vtkTexture(interpolate=True)
        self.vtk_texture.SetInputData(image_data)


class SurfaceLayer:
    """Draws render buffers under portrait lighting, with their filled holes in grey."""

    def __init__(
        self, renderer: Any, textures: TextureCache, material: Material = SKIN_MATERIAL
    ) -> None:
        self.buffers: RenderBuffers | None = None
        self._textures = textures
        self._material = material
        self._surface = MeshLayer(renderer, DEFAULT_COLOR)
        self._filled_holes = MeshLayer(renderer, UNSCANNED_COLOR)
        self._texture: _ImageTexture | None = None
        self._splat_radius_mm = 0.0
        self.actors = [self._surface.actor, self._filled_holes.actor]
        install_portrait_shader(self._filled_holes.actor, draws_points=False)
        set_material(self._filled_holes.actor, SKIN_MATERIAL, flatness=0)

    @property
    def poly_data(self) -> Any:
        return self._surface.poly_data

    def set_buffers(self, buffers: RenderBuffers, vertices: Points, normals: Points | None) -> None:
        """Draw `buffers` with (N, 3) `vertices` and `normals`, one per buffer vertex."""
        is_new = buffers is not self.buffers
        self.buffers = buffers
        if is_new:
            self._surface.reset_geometry()
        self._surface.set_geometry(vertices, buffers.triangles, normals)
        if buffers.filled_triangles is not None:
            self._filled_holes.set_geometry(vertices, buffers.filled_triangles, normals)
            self._filled_holes.poly_data.SetPoints(self.poly_data.GetPoints())
        if not is_new:
            return
        self._surface.actor.GetShaderProperty().ClearAllShaderReplacements()
        self._surface.actor_property.lighting = normals is not None
        if normals is not None:
            install_portrait_shader(self._surface.actor, draws_points=buffers.splat_radius > 0)
        if buffers.uv is not None:
            # Images are stored top row first, and OpenGL's v = 0 is the first row.
            uv = (buffers.uv * [1, -1] + [0, 1]).astype(np.float32)
            self.poly_data.GetPointData().SetTCoords(numpy_to_vtk(uv))

    def set_appearance(self, colors: Array | None, image: Array | None, flatness: float) -> None:
        """Set (N, 3) uint8 `colors` and a texture `image`. Both multiply if both are given."""
        self._texture = None if image is None else self._textures.get_texture(image)
        self._surface.actor.SetTexture(self._texture.vtk_texture if self._texture else None)
        base_color = DEFAULT_COLOR if image is None else WHITE
        self._surface.actor_property.color = [channel / 255 for channel in base_color]
        self._surface.set_colors(colors)
        set_material(self._surface.actor, self._material, flatness)

    def set_transform(self, transform: Transform) -> None:
        """Set the transform from the vertices' frame to the view's, which is in mm."""
        assert self.buffers
        matrix = np.eye(4)
        matrix[:3, :3] = transform.scale * transform.rotation
        matrix[:3, 3] = transform(np.zeros(3))
        for actor in self.actors:
            actor.user_matrix = pv.vtkmatrix_from_array(matrix)
        self._splat_radius_mm = transform.scale * self.buffers.splat_radius

    def set_visible(self, visible: bool) -> None:
        buffers = self.buffers
        self._surface.actor.visibility = visible and buffers is not None
        has_filled_holes = buffers is not None and buffers.filled_triangles is not None
        self._filled_holes.actor.visibility = visible and has_filled_holes

    def update_point_size(self, pixels_per_mm: float) -> None:
        """Size a point cloud's points to cover its surface at the scale `pixels_per_mm`."""
        if self._splat_radius_mm:
            diameter_pixels = max(2 * self._splat_radius_mm * pixels_per_mm, MIN_POINT_SIZE_PIXELS)
            self._surface.actor_property.point_size = min(diameter_pixels, MAX_POINT_SIZE_PIXELS)

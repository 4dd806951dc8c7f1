"""Simulated photographs of textured heads, drawn by ray casting."""

import cv2
import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from core.mesh.colors import interpolate_colors
from core.mesh.mesh import Array, Mesh, Points
from core.mesh.normals import compute_vertex_normals, normalize_vectors
from core.mesh.spatial_query import MeshQuery
from core.registration.photograph.camera import IMAGE_AXES, Camera
from core.synthetic.head_augmentation import get_head_subdivision
from core.synthetic.population import get_built_in_population
from core.synthetic.scan_simulator import subdivide_head
from core.template.template import get_built_in_template
from resources.recipes.face_texture import LID_CONTOURS, Material, create_face_texture

FIELD_OF_VIEW_MM = 330
BROW_LANDMARKS = slice(17, 27)
BROW_OFFSET_MM = (-4.0, 2.0)
"""The mean and deviation of a brow's center line from its landmarks, which mark its upper edge."""
LIGHT_COUNT = 6
SHADOW_OFFSET_MM = 0.3
AMBIENT_FRACTION = 0.2


def create_camera(
    size: int, yaw: float = 0, pitch: float = 0, roll: float = 0, distance_mm: float = 800
) -> Camera:
    """Return a camera that frames a head in `size` x `size` pixels. Angles are in degrees."""
    rotation = Rotation.from_euler("yxz", [yaw, pitch, roll], degrees=True).as_matrix()
    return Camera(rotation, np.full(2, size / 2), size / FIELD_OF_VIEW_MM, 1 / distance_mm)


def create_textured_head(neutral: Points, posed: Points, rng: np.random.Generator) -> Mesh:
    """Return the coarse (C, 3) head `posed`, smooth, with teeth and a random texture.

    `neutral` is the same person without expression.
    """
    template = get_built_in_template()
    head = subdivide_head(posed)
    materials = _classify_triangles()
    # An iris keeps its shape while the lids move, so it is projected onto the posed head.
    is_rigid = materials == Material.EYEBALL
    landmarks = template.subdivision[template.landmarks] @ neutral
    landmarks[BROW_LANDMARKS, 1] += rng.normal(*BROW_OFFSET_MM)
    texture = create_face_texture(
        np.concatenate([subdivide_head(neutral).vertices, head.vertices]),
        head.triangles + len(head.vertices) * is_rigid[:, None],
        materials,
        landmarks,
        rng,
    )
    return Mesh(head.vertices, head.triangles, texture=texture)


def _classify_triangles() -> Array:
    """Return the Material of each triangle of `subdivide_head`."""
    population = get_built_in_population()
    template = get_built_in_template()
    subdivision, triangles, _ = get_head_subdivision()
    x, y, z = (subdivision @ population.mean)[triangles].mean(axis=1).T
    materials = np.full(len(triangles), Material.SKIN)
    landmarks = template.vertices[template.landmarks]
    for contours in LID_CONTOURS:
        upper, lower = (
            PchipInterpolator(*np.unique(landmarks[lid, :2], axis=0).T, extrapolate=False)(x)
            for lid in contours
        )
        materials[(y < upper) & (y > lower) & (z > landmarks[36, 2] - 5)] = Material.EYEBALL
    is_mouth = (
        subdivision @ np.isin(np.arange(len(population.mean)), population.mouth_indices) > 0.1
    )
    materials[is_mouth[triangles].any(axis=1)] = Material.MUCOSA
    return np.append(materials, np.full(len(population.teeth.triangles), Material.TEETH))


class PortraitRenderer:
    """Draws one `mesh` with colors, in mm and in the template's frame, under random lights."""

    def __init__(self, mesh: Mesh, rng: np.random.Generator) -> None:
        self._mesh = mesh
        self._surface = MeshQuery(mesh.vertices, mesh.triangles)
        self._background_color = rng.uniform(0, 255) * rng.uniform(0.7, 1, 3)
        normals = compute_vertex_normals(mesh.vertices, mesh.triangles)
        normals *= np.sign(np.vecdot(normals, mesh.vertices - mesh.vertices.mean(axis=0)).sum())
        key_light = rng.normal([0, 0.35, 1], [0.3, 0.2, 0])
        lights = normalize_vectors(rng.normal(key_light, 0.45, (LIGHT_COUNT, 3)))
        origins = mesh.vertices + SHADOW_OFFSET_MM * normals
        diffuse = sum(
            (normals @ light).clip(0) * (self._surface.cast_rays(origins, light)[1] < 0)
            for light in lights
        )
        irradiance = np.asarray(diffuse) / np.quantile(diffuse, 0.95)
        self._shading: Array = AMBIENT_FRACTION + (1 - AMBIENT_FRACTION) * irradiance

    def render_image(self, camera: Camera, size: int) -> Array:
        """Return the (size, size, 3) uint8 view of `camera`."""
        mesh = self._mesh
        pixels = np.indices((size, size))[::-1].reshape(2, -1).T + 0.5
        offsets_mm = (pixels - camera.center) * IMAGE_AXES[:2] / camera.pixels_per_mm
        directions = offsets_mm @ camera.rotation[:2] - camera.position
        origins = np.broadcast_to(camera.position, directions.shape)
        hits = self._surface.find_ray_hits(origins, directions)
        colors = interpolate_colors(mesh, hits.triangle_indices, hits.barycentric_weights)
        shading = self._surface.interpolate_at_hits(hits, self._shading)
        image = np.full((size * size, 3), self._background_color)
        image[hits.is_hit] = colors * shading[:, None]
        image_uint8 = image.clip(0, 255).astype(np.uint8).reshape(size, size, 3)
        return cv2.GaussianBlur(image_uint8, (0, 0), 0.6)

"""Position maps: per-vertex values as images in a template's UV layout (section 4.2)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from PIL import Image, ImageDraw

from core.mesh.mesh import Array, Points
from core.template.template import Template


class MapLayout:
    """Converts between per-vertex values and images; lossless if `size >= template.map_size`."""

    def __init__(self, template: Template, size: int | None = None) -> None:
        native_size = template.map_size
        size = size or native_size
        self.template = template
        self.size = size
        native_coordinates = np.stack(np.divmod(template.texels, native_size))
        row, column = ((2 * native_coordinates + 1) * size) // (2 * native_size)
        self.texels: Array = row * size + column
        """(V,) the flat texel index of each vertex."""
        vertex_indices = np.full((size, size), -1)
        vertex_indices[row, column] = np.arange(len(row))
        nearest = scipy.ndimage.distance_transform_edt(
            vertex_indices < 0, return_distances=False, return_indices=True
        )
        self.nearest_vertex_indices: Array = vertex_indices[tuple(nearest)]
        """(size, size) the index of the nearest vertex, whose value the texel stores."""

    def create_map(self, values: Array) -> Array:
        """Return the (size, size, ...) image of (V, ...) `values`."""
        return values.take(self.nearest_vertex_indices, axis=0)

    def sample_map(self, image: Array) -> Array:
        """Return the (V, ...) values in a (size, size, ...) `image`."""
        return image.reshape(-1, *image.shape[2:])[self.texels]

    @cached_property
    def coverage_mask(self) -> Array:
        """(size, size) true for the texels that a triangle covers."""
        mask = Image.new("1", (self.size, self.size))
        draw = ImageDraw.Draw(mask)
        for corners in (
            (self.template.uv * self.size)[self.template.triangles].reshape(-1, 6).tolist()
        ):
            draw.polygon(corners, fill=1)
        return np.asarray(mask)


@dataclass(frozen=True, eq=False)
class BoundingCube:
    """An axis-aligned bounding cube in mm, used to normalize positions."""

    center: Array
    half_extent_mm: float

    @staticmethod
    def from_points(points: Points, margin: float = 0.1) -> "BoundingCube":
        minimum = points.min(axis=0)
        maximum = points.max(axis=0)
        return BoundingCube(
            (minimum + maximum) / 2, float((maximum - minimum).max() / 2 * (1 + margin))
        )

    def normalize_points(self, points: Points) -> Points:
        """Map `points` from mm to [-1, 1] inside the cube."""
        return (points - self.center) / self.half_extent_mm

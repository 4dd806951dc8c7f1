"""The point clouds of a dataset's scans, which are the training input of `rawscan`."""

from pathlib import Path

import numpy as np

from core.datasets.dataset import POINT_CLOUD_SUFFIX, Dataset, Entry, get_shape_path
from core.mesh.mesh import Array
from core.mesh.normals import compute_area_vectors
from core.storage.atomic import write_file_atomically
from core.storage.schemas.dataset import POINT_CLOUD_DTYPE
from core.storage.versioned_json import wrap_read_errors
from core.template.point_sampling import fit_coarse_alignment, sample_face_points

POINT_COUNT = 12_288


def store_point_cloud(directory: Path, key: str, points: Array) -> None:
    with write_file_atomically(
        get_shape_path(directory, key, POINT_CLOUD_SUFFIX)
    ) as temporary_path:
        np.save(temporary_path, points.astype(POINT_CLOUD_DTYPE))


def load_point_cloud(dataset: Dataset, entry: Entry) -> Array:
    """Return (POINT_COUNT, 6) positions and normals, as `core.template.point_sampling` samples.

    Only `--method rawscan` stores the raw scan's points. Otherwise they are sampled from the
    scanned triangles of the registered shape.
    """
    config = dataset.preprocessing
    if config and config.method == "rawscan" and not config.registered:
        path = get_shape_path(dataset.directory, entry.key, POINT_CLOUD_SUFFIX)
        with wrap_read_errors(path):
            return np.load(path).reshape(POINT_COUNT, 6).astype(np.float32)
    template = dataset.template
    vertices, scanned = dataset.load_shape(entry)
    transform = fit_coarse_alignment(vertices[template.landmarks])
    vertices = transform(vertices)
    triangles = template.triangles[scanned[template.triangles].all(axis=1)]
    areas = np.linalg.norm(compute_area_vectors(vertices, triangles), axis=1)
    return sample_face_points(vertices, triangles, areas, POINT_COUNT, np.random.default_rng(0))

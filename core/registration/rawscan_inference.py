"""Correspondence from one forward pass of a `rawscan` model."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from core.datasets.point_clouds import POINT_COUNT
from core.mesh.align import create_scaling
from core.mesh.mesh import Array, Points
from core.registration.landmarks import FaceDetection
from core.registration.scan_surface import ScanSurface
from core.template.point_sampling import fit_coarse_alignment, sample_face_points

if TYPE_CHECKING:
    from core.models.rawscan import RawScanNetwork


def load_rawscan_network(model_directory: Path | None = None) -> "RawScanNetwork":
    from core.models.bundle import load_rawscan_model  # the other methods need no torch

    return cast("RawScanNetwork", load_rawscan_model(model_directory).network)


def predict_correspondence(
    network: "RawScanNetwork", scan: ScanSurface, detection: FaceDetection, face_size: float
) -> tuple[Points, Array]:
    """Return the predicted vertices in the face frame, and the network's input point cloud.

    `face_size` is the mm per unit length of the face frame.
    """
    to_rough = create_scaling(face_size).compose_with(
        fit_coarse_alignment(face_size * detection.landmarks)
    )
    vertices = detection.pose.invert().compose_with(to_rough)(scan.surface.vertices)
    points = sample_face_points(
        vertices, scan.surface.triangles, scan.areas, POINT_COUNT, np.random.default_rng(0)
    )
    return to_rough.invert()(network.predict_vertices(points)), points

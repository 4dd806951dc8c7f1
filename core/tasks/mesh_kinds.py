"""The values of `--mesh`: the surface on which a command writes a face."""

from typing import Literal, get_args

import numpy as np
import scipy

from core.errors import StudioError
from core.inference.heads.rig import HeadRig
from core.mesh.mesh import Mesh, get_finite_mask
from core.registration.result import Registration

MeshKind = Literal["template", "scan", "head"]
MAX_SCAN_DISTANCE_MM = 8.0


def get_output_suffix(kind: MeshKind) -> str:
    """Return the suffix of the files of `kind`. Raise StudioError if it is not a MeshKind."""
    check_mesh_kind(kind)
    return ".ply" if kind == "template" else ".glb"


def check_mesh_kind(kind: str) -> None:
    if kind not in get_args(MeshKind):
        raise StudioError(f"The mesh is {kind!r}; expected one of {', '.join(get_args(MeshKind))}.")


def check_registered_scan(scan: Mesh, registration: Registration) -> None:
    """Raise StudioError unless `scan` lies under the face of `registration`."""
    points = registration.to_scan.invert()(scan.vertices[get_finite_mask(scan.vertices)])
    tree = scipy.spatial.KDTree(points, balanced_tree=False)
    distance_mm = np.median(tree.query(registration.landmarks)[0])
    if distance_mm > MAX_SCAN_DISTANCE_MM:
        raise StudioError(
            f"The scan lies {distance_mm:.0f} mm from the registered face; expected the scan "
            f"that was registered, within {MAX_SCAN_DISTANCE_MM:g} mm."
        )


def create_rig(kind: MeshKind, registration: Registration, scan: Mesh | None) -> HeadRig | None:
    """Return the rig of `kind` in the frame of `registration`, or None for `template`.

    `scan` is None for a photograph, which has no surface of its own and so gets a whole head.
    """
    if kind == "template":
        return None
    # Imported here so that the default loads no OpenCV.
    from core.inference.heads.scan_rig import bind_scan
    from core.inference.heads.whole_head import create_whole_head

    if kind == "scan" and scan is not None:
        return bind_scan(scan, registration)
    return create_whole_head(registration.template, registration.vertices, registration.face_image)

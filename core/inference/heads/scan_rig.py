"""A scan's own surface, bound to the template that was registered to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from core.inference.heads.head_model import estimate_head_pose, supports_heads
from core.inference.heads.mouth import MouthRig
from core.inference.heads.rig import REST_TOLERANCE_MM, HeadRig
from core.inference.heads.scan_apertures import (
    Aperture,
    Region,
    build_interpolation_matrix,
    find_eye_aperture,
    find_mouth_aperture,
    interpolate_margin,
)
from core.inference.heads.scan_binding import bind_points, build_node_matrix, compute_falloff
from core.inference.heads.scan_cutting import CUT_RANGE_MM, Cut, cut_scan
from core.inference.heads.scan_eye_opening import open_shut_eye
from core.inference.heads.scan_eyes import ScanEye, create_eyeball
from core.inference.heads.scan_margins import LID_PROFILE, LIP_PROFILE, create_margin_strips
from core.inference.heads.scan_mouth import (
    ScanMouth,
    compute_hiding_offsets,
    create_mouth_parts,
    find_incisor_indices,
)
from core.inference.heads.scan_view import FrontView
from core.mesh.mesh import Array, Mesh, Points
from core.mesh.simplify import simplify_mesh
from core.registration.result import Registration

EYE_NAMES = ("right_eye", "left_eye")
MARGIN_NAMES = ("mouth_margins", "right_lids", "left_lids")
MARGIN_RANGE_MM = (1.0, 3.5)
"""Bounds on the distance within which skin follows only the margin of its lip or lid."""
MARGIN_SAMPLE_OFFSETS = (-1.5, -1, -0.5, 0, 0.5, 1, 1.5)
CUT_VERTEX_COUNT = 3000
"""About this many vertices are added around the lips and lids of a coarse scan."""
INTERIOR = (Region.UPPER_INTERIOR, Region.LOWER_INTERIOR)


@dataclass(frozen=True, eq=False)
class SurfaceRig:
    """The part `skin`, whose displacement is linear in the face's."""

    parts: Mapping[str, Mesh]
    face_vertices: Points
    node_matrix: sparse.csr_array
    """(K, V) gives the nodes' displacements from the face's."""
    skin_matrix: sparse.csr_array
    """Gives the skin's displacements from those of the face, the nodes and any margins."""

    def deform(self, face_vertices: Points) -> dict[str, Points]:
        return {"skin": self.displace_skin(face_vertices - self.face_vertices)}

    def displace_skin(self, face_displacements: Points, *margin_displacements: Points) -> Points:
        node_displacements = self.node_matrix @ face_displacements
        controls = np.vstack([face_displacements, node_displacements, *margin_displacements])
        skin = self.skin_matrix @ controls
        skin += self.parts["skin"].vertices
        return skin


@dataclass(frozen=True, eq=False)
class ScanRig:
    """A scan whose lips and lids part, and the generated parts behind them."""

    parts: Mapping[str, Mesh]
    surface: SurfaceRig
    mouth: ScanMouth
    eyes: Sequence[ScanEye]
    interior_indices: Sequence[Array]
    """The skin's vertices inside the mouth, the right eye and the left eye."""
    followed_indices: Mapping[str, Array]
    """For each margin strip, the skin vertex that each of its vertices follows."""

    def deform(self, face_vertices: Points) -> dict[str, Points]:
        if np.abs(face_vertices - self.surface.face_vertices).max() >= REST_TOLERANCE_MM:
            return self.compute_vertices(face_vertices)
        # Collapsed parts cannot show through a hole of the scan, or from behind.
        point = self.mouth.aperture.margins[0, 0]
        vertices = {
            name: np.tile(point, (len(part.vertices), 1))
            for name, part in self.parts.items()
            if name != "skin"
        }
        return {"skin": self.parts["skin"].vertices, **vertices}

    def compute_vertices(self, face_vertices: Points) -> dict[str, Points]:
        displacements = face_vertices - self.surface.face_vertices
        for index, eye in enumerate(self.eyes):
            if eye.aperture.is_closed:
                displacements = open_shut_eye(displacements, eye.aperture, index)
        apertures = [self.mouth.aperture, *(eye.aperture for eye in self.eyes)]
        margins = np.stack([aperture.move_margins(displacements) for aperture in apertures])
        margin_displacements = margins - [aperture.margins for aperture in apertures]
        skin = self.surface.displace_skin(displacements, margin_displacements.reshape(-1, 3))

        pose = estimate_head_pose(face_vertices)
        vertices, skin[self.interior_indices[0]] = self.mouth.deform(
            face_vertices, margins[0], pose
        )
        for index, (name, eye) in enumerate(zip(EYE_NAMES, self.eyes, strict=True)):
            vertices[name], skin[self.interior_indices[1 + index]] = eye.deform(
                margins[1 + index], pose.eyes[index].translation
            )
        vertices["skin"] = skin
        for name, indices in self.followed_indices.items():
            offsets = skin[indices] - self.parts["skin"].vertices[indices]
            vertices[name] = self.parts[name].vertices + offsets
        return {name: vertices[name] for name in self.parts}


def bind_scan(
    scan: Mesh, registration: Registration, max_vertex_count: int | None = None
) -> HeadRig:
    """Return a rig of `scan`, which is in its file's frame, in the frame of `registration`.

    The part `skin` starts with the scan's vertices, unless it is simplified to `max_vertex_count`.
    On a custom template it is the only part, and is not cut.
    """
    if max_vertex_count is not None and len(scan.vertices) > max_vertex_count:
        scan = _simplify_scan(scan, max_vertex_count)
    scan = replace(scan, vertices=registration.to_scan.invert()(scan.vertices))
    if not supports_heads(registration.template):
        return _bind_surface(scan, registration, [], [])
    face_vertices = registration.vertices
    view = FrontView(scan, registration.landmarks[36:])
    apertures = [
        find_mouth_aperture(face_vertices, view),
        *(find_eye_aperture(face_vertices, view, index) for index in range(2)),
    ]
    skin, cuts = cut_scan(scan, apertures, view)
    interior_indices = [cut.get_vertex_indices(*INTERIOR) for cut in cuts]

    mouth_rig = MouthRig(registration.template, face_vertices)
    is_lower = np.isin(interior_indices[0], cuts[0].get_vertex_indices(Region.LOWER_INTERIOR))
    mouth = ScanMouth(
        apertures[0],
        mouth_rig,
        compute_hiding_offsets(mouth_rig, apertures[0], face_vertices, view),
        find_incisor_indices(),
        skin.vertices[interior_indices[0]],
        is_lower.astype(int),
    )
    eyes = [
        ScanEye(
            aperture,
            pose.translation,
            create_eyeball(aperture, pose.translation, view),
            skin.vertices[indices],
        )
        for aperture, pose, indices in zip(
            apertures[1:], estimate_head_pose(face_vertices).eyes, interior_indices[1:], strict=True
        )
    ]
    parts = {"skin": skin, **create_mouth_parts(mouth_rig, apertures[0], view)}
    parts |= {name: eye.eyeball for name, eye in zip(EYE_NAMES, eyes, strict=True)}
    followed_indices = {}
    profiles = (LIP_PROFILE, LID_PROFILE, LID_PROFILE)
    for name, aperture, cut, profile in zip(MARGIN_NAMES, apertures, cuts, profiles, strict=True):
        if any(map(len, cut.skin_edges)):
            parts[name], followed_indices[name] = create_margin_strips(
                skin, aperture, cut, profile, view
            )
    surface = _bind_surface(skin, registration, apertures, cuts)
    rig = ScanRig(parts, surface, mouth, eyes, interior_indices, followed_indices)
    vertices = rig.compute_vertices(face_vertices)
    return replace(
        rig, parts={name: replace(part, vertices=vertices[name]) for name, part in parts.items()}
    )


def _simplify_scan(scan: Mesh, max_vertex_count: int) -> Mesh:
    """Return a copy of `scan` that stays near `max_vertex_count` once it is cut."""
    if len(scan.triangles):
        vertex_count = max(max_vertex_count - CUT_VERTEX_COUNT, max_vertex_count // 2)
        # A mesh has two triangles per vertex, however often its file repeats a vertex.
        keep_fraction = 2 * vertex_count / len(scan.triangles)
        return (
            simplify_mesh(scan, keep_fraction, keep_boundary=False) if keep_fraction < 1 else scan
        )
    indices = np.sort(np.random.default_rng(0).permutation(len(scan.vertices))[:max_vertex_count])
    return Mesh(
        scan.vertices[indices],
        scan.triangles,
        None if scan.colors is None else scan.colors[indices],
        values={name: values[indices] for name, values in scan.values.items()},
    )


def _bind_surface(
    skin: Mesh, registration: Registration, apertures: Sequence[Aperture], cuts: Sequence[Cut]
) -> SurfaceRig:
    face_vertices = registration.vertices
    node_matrix = build_node_matrix(face_vertices)
    nodes = node_matrix @ face_vertices
    face_matrix = bind_points(skin.vertices, face_vertices, registration.template.triangles, nodes)
    margin_matrices = [
        _bind_to_margin(skin.vertices, cut.get_vertex_indices(region), aperture, margin)
        for aperture, cut in zip(apertures, cuts, strict=True)
        for region, margin in zip(
            (Region.UPPER_SKIN, Region.LOWER_SKIN), aperture.margins, strict=True
        )
    ]
    face_fractions = np.ones(len(skin.vertices))
    for matrix in margin_matrices:
        face_fractions -= matrix.sum(axis=1)
    skin_matrix = sparse.hstack(
        [sparse.diags_array(face_fractions) @ face_matrix, *margin_matrices], format="csr"
    )
    return SurfaceRig({"skin": skin}, face_vertices, node_matrix, skin_matrix)


def _bind_to_margin(
    vertices: Points, indices: Array, aperture: Aperture, margin: Points
) -> sparse.csr_array:
    """Return (N, C) weights on `margin` for the `indices` of (N, 3) `vertices` on its side.

    Beside a seam, the closest point of the face may lie on the other lip or lid.
    """
    points = vertices[indices]
    # Deep in a crease the other side is close, so the margin's range grows with the depth.
    depths_mm = interpolate_margin(margin, points[:, 0], 2) - points[:, 2]
    starts_mm = depths_mm.clip(*MARGIN_RANGE_MM)
    fractions = compute_falloff(aperture.compute_distances(points), starts_mm, CUT_RANGE_MM)
    scatter = sparse.csr_array(
        (fractions, (indices, np.arange(len(indices)))), (len(vertices), len(indices))
    )
    # The margin is averaged over a width that grows with the distance, which rounds the corners.
    half_widths_mm = np.abs(points[:, 1] - interpolate_margin(margin, points[:, 0], 1))
    samples = [
        build_interpolation_matrix(margin[:, 0], points[:, 0] + offset * half_widths_mm)
        for offset in MARGIN_SAMPLE_OFFSETS
    ]
    return scatter @ sum(samples) / len(samples)

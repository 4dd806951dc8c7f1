"""Jobs of the Present workspace. They import slow libraries lazily, off the GUI thread."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from app.jobs import scans
from app.jobs.heads import RenderableHead
from app.jobs.workers import FILE_WORKER
from core.editing.document import Document
from core.inference.heads.rig import create_posed_parts
from core.mesh.align import IDENTITY, Transform
from core.mesh.mesh import Array, Mesh, Points
from core.mesh.portrait import render_portrait
from core.progress import Progress, ProgressGenerator
from core.template.template import Template

if TYPE_CHECKING:
    from core.inference.reconstruction import Reconstruction
    from core.models.encoded_face import EncodedFace
    from core.models.model import LatentModel, Model
    from core.registration.result import Registration
    from core.tasks.translate import Expressions

RANDOM_FACE_STD_SCALE = 0.75
PORTRAIT_SIZE = 256
NECK_LENGTH_MM = 38
"""The extent of a head includes this much below the chin."""
SCALP_HEIGHT_FRACTION = 0.25
"""The height of a whole head above its face, over the height of the face."""
HEAD_AXIS_Z_MM = -60
MAX_HEAD_RADIUS_MM = 150
MAX_HEAD_TOP_MM = 300


@dataclass(frozen=True, eq=False)
class PresentedFace:
    face: "EncodedFace"
    vertices: Points
    """(V, 3) in the model's frame."""
    expressions: "Expressions | None"
    """None if the latent model and the expression model differ in template topology."""
    registration: "Registration | None"
    """None for a random face."""
    alignment: Transform
    """From the registration's frame to the model's."""


@dataclass(frozen=True, eq=False)
class Portrait:
    image: Array
    """(S, S, 4) uint8."""
    y_range_mm: Array
    """(2,) from the neck to the top of the hair."""


@dataclass(frozen=True, eq=False)
class EnhancedScan:
    scan: scans.RenderableScan
    registration: "Registration"
    enhanced_vertices: Points
    is_simulated: bool


def build_presented_face(
    model: "LatentModel", expression_model: "Model", source: "Reconstruction | int"
) -> PresentedFace:
    """Compute the expressions of a reconstruction, or of a seed's random face."""
    from core.inference.morph import sample_random_face
    from core.tasks.translate import Expressions

    if isinstance(source, int):
        label = "neutral" if "neutral" in model.code_distributions_by_label else None
        rng = np.random.default_rng([9, source])
        face = sample_random_face(model, rng, label, RANDOM_FACE_STD_SCALE)
        registration = None
        alignment = IDENTITY
    else:
        face = source.encoded_face
        registration = source.registration
        alignment = model.compute_alignment(registration.vertices)
    vertices = model.decode(face.code) + face.residual
    expressions = None
    if expression_model.template.has_same_topology(model.template):
        expressions = Expressions(expression_model, vertices)
    return PresentedFace(face, vertices, expressions, registration, alignment)


def create_head_meshes(
    template: Template, face: PresentedFace, head: RenderableHead | None
) -> list[Mesh]:
    """Return the triangle meshes of the light `head`, or the face alone if its skin has none."""
    vertices = face.alignment.invert()(face.vertices)
    meshes = list(create_posed_parts(head.light.rig, vertices).values()) if head else []
    if meshes and all(len(mesh.triangles) for mesh in meshes):
        return meshes
    return [Mesh(vertices, template.triangles, face.face.colors)]


def create_portrait(
    template: Template, face: PresentedFace, head: RenderableHead | None
) -> Portrait:
    meshes = create_head_meshes(template, face, head)
    parts = head.light.rig.parts.values() if head and head.is_scan else meshes
    x, y, z = np.concatenate([part.vertices for part in parts]).T
    is_head = (np.hypot(x, z - HEAD_AXIS_Z_MM) < MAX_HEAD_RADIUS_MM) & (y < MAX_HEAD_TOP_MM)
    bottom_mm = face.vertices[template.landmarks, 1].min() - NECK_LENGTH_MM
    face_heights_mm = face.vertices[:, 1]
    # A cropped scan also appears as a whole head, in a blend.
    scalp_top_mm = face_heights_mm.max() + SCALP_HEIGHT_FRACTION * np.ptp(face_heights_mm)
    top_mm = max(np.quantile(y[is_head], 0.999), scalp_top_mm)
    center = np.array([0, (bottom_mm + top_mm) / 2])
    shading = 0.7 if face.face.colors is None else 0.25
    image = render_portrait(meshes, center, 1.03 * (top_mm - bottom_mm), PORTRAIT_SIZE, shading)
    return Portrait(image, np.array([bottom_mm, top_mm]))


def enhance_scan(enhancer: "Model", document: Document) -> ProgressGenerator[EnhancedScan]:
    yield Progress("Cleaning up the scan", 0.2)
    return _enhance_document(enhancer, document, is_simulated=False)


def enhance_simulated_scan(
    enhancer: "Model", template: Template, face: PresentedFace, head: RenderableHead | None
) -> ProgressGenerator[EnhancedScan]:
    """Simulate a depth camera's scan of `face` and its `head`, then register and enhance it."""
    yield Progress("Simulating a cheap scan", 0.1)
    mesh = FILE_WORKER.call_function(_simulate_scan, create_head_meshes(template, face, head))
    yield Progress("Cleaning up the scan", 0.5)
    return _enhance_document(enhancer, Document(mesh), is_simulated=True)


def _simulate_scan(meshes: list[Mesh]) -> Mesh:
    from core.synthetic.rescan import simulate_depth_camera_scan

    return simulate_depth_camera_scan(meshes)


def _enhance_document(enhancer: "Model", document: Document, is_simulated: bool) -> EnhancedScan:
    from core.tasks.translate import enhance

    scan = scans.build_renderable_scan(document.mesh)
    registration = scans.register_document(document, enhancer.template)
    return EnhancedScan(scan, registration, enhance(registration, enhancer), is_simulated)

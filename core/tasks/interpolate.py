"""`interpolate`: morph from the face in one scan to the face in another."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path

import numpy as np

from core.errors import StudioError
from core.inference.expression_transfer import get_expression_model
from core.inference.heads.rig import create_posed_parts
from core.inference.morph import BlendedFace, FaceBlender
from core.io.meshes import read_mesh
from core.io.photographs import has_photograph_suffix
from core.mesh.align import transform_mesh
from core.mesh.mesh import Array, Mesh, Points
from core.models.model import LatentModel
from core.progress import Progress, ProgressGenerator
from core.registration.register import RegistrationOptions
from core.registration.result import Registration, summarize_reasons
from core.storage.outputs import check_outputs, write_output
from core.storage.versioned_json import write_json
from core.tasks.face_sequence import PartsFactory, plan_sequence, write_sequence
from core.tasks.inputs import register_input
from core.tasks.mesh_kinds import MeshKind
from core.tasks.reconstruct import reconstruct

STATUS_FILE = "status.json"


def interpolate_scans(
    start_path: Path,
    end_path: Path,
    step_count: int,
    output_directory: Path,
    model: LatentModel,
    *,
    component: str | None = None,
    raw_output: bool = False,
    overwrite: bool = False,
    face_numbers: Sequence[int] = (),
    mesh_kind: MeshKind = "template",
) -> ProgressGenerator[dict[str, str]]:
    """Write `step_count` meshes, both ends included, and return the content of STATUS_FILE.

    If `component` is `identity` or `expression`, the other stays that of `start_path`.
    `face_numbers` chooses the face in photographs: one number for both inputs, or one for each.
    """
    if step_count < 2:
        raise StudioError(f"The step count is {step_count}; expected at least 2.")
    if component not in (None, "identity", "expression"):
        raise StudioError(f"The component is {component!r}; expected identity or expression.")
    if len(face_numbers) > 2:
        raise StudioError(f"There are {len(face_numbers)} face numbers; expected one or two.")
    scan_paths = [start_path, end_path]
    mesh_paths = plan_sequence(
        output_directory, "step", step_count, scan_paths, overwrite, mesh_kind
    )
    check_outputs([output_directory / STATUS_FILE], scan_paths, overwrite)
    encoded_faces = []
    registrations = []
    reasons = []
    for path, face_number in zip(scan_paths, cycle(face_numbers or [None])):
        yield Progress(path.name, 0)
        registration = register_input(path, RegistrationOptions(model.template), face_number)
        registrations.append(registration)
        encoded_faces.append(
            reconstruct(registration, model, with_image=mesh_kind != "template").encoded_face
        )
        if registration.reason:
            reasons.append(f"in {path.name}, {registration.reason}")
    morph = FaceBlender(model, encoded_faces)
    if component:
        morph.extract_expressions(get_expression_model(model.template, model))

    def blend_faces(fraction: float) -> BlendedFace:
        identity_weights, expression_weights = (
            [1 - fraction, fraction] if component in (None, name) else [1, 0]
            for name in ("identity", "expression")
        )
        return morph.blend_faces(identity_weights, 0, raw_output, expression_weights)

    fractions = np.linspace(0, 1, step_count)
    create_parts = None
    if mesh_kind == "scan" and not has_photograph_suffix(start_path):
        create_parts = _bind_start_scan(read_mesh(start_path), registrations[0], model)
    elif mesh_kind != "template":
        create_parts = _blend_heads(morph, fractions * (component != "expression"))
    yield from write_sequence(mesh_paths, map(blend_faces, fractions), model.template, create_parts)
    report = summarize_reasons(reasons)
    if any(map(has_photograph_suffix, scan_paths)):
        report |= {"source": "photo", "unit": "unknown"}
    with write_output(output_directory / STATUS_FILE) as temporary_path:
        write_json(temporary_path, report)
    return report


def _bind_start_scan(scan: Mesh, registration: Registration, model: LatentModel) -> PartsFactory:
    """Return a function that deforms `scan` to a face in the frame of `model`."""
    from core.inference.heads.scan_rig import bind_scan

    rig = bind_scan(scan, registration)
    alignment = model.compute_alignment(registration.vertices)

    def create_parts(_index: int, vertices: Points) -> Mapping[str, Mesh]:
        parts = create_posed_parts(rig, alignment.invert()(vertices))
        return {name: transform_mesh(part, alignment) for name, part in parts.items()}

    return create_parts


def _blend_heads(morph: FaceBlender, fractions: Array) -> PartsFactory:
    """Return a function whose head at index i has `fractions[i]` of the second face's texture."""
    from core.inference.heads.head_model import check_head_support
    from core.inference.heads.whole_head import create_whole_head

    template = morph.model.template
    check_head_support(template)

    def create_parts(index: int, vertices: Points) -> Mapping[str, Mesh]:
        face_image = morph.blend_images([1 - fractions[index], fractions[index]])
        return create_whole_head(template, vertices, face_image).parts

    return create_parts

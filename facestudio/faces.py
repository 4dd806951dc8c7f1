"""Process one scan in memory. Each function raises NoFaceError where a command reports `failed`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from core.errors import StudioError
from core.inference.heads.rig import create_posed_parts
from core.inference.reconstruction import Reconstruction
from core.io.meshes import write_mesh
from core.mesh.mesh import Mesh, Points
from core.models.bundle import load_for, load_model
from core.morphometrics.difference.export import build_difference_mesh
from core.morphometrics.difference.result import SurfaceDifference
from core.morphometrics.difference.surface_difference import compare_scans
from core.registration.register import RegistrationOptions
from core.registration.register import register as register_mesh
from core.registration.result import Registration, summarize_reasons
from core.registration.user_landmarks import read_user_landmarks
from core.storage.outputs import check_outputs, write_output
from core.tasks import export
from core.tasks.inputs import register_input
from core.tasks.mesh_kinds import MeshKind, check_mesh_kind, check_registered_scan, create_rig
from core.tasks.reconstruct import reconstruct as reconstruct_registration
from core.tasks.register import load_registration_options
from core.tasks.translate import TranslationOptions, Translator, load_translator
from core.template.landmark_names import sort_into_ibug_order
from core.template.template import Template, get_built_in_template
from facestudio.meshes import MeshLike, PathLike, load_mesh, to_optional_path


@dataclass(frozen=True, eq=False)
class Translation:
    registration: Registration
    vertices: Points
    """(V, 3) mm, in the registration's frame."""
    status: str
    reason: str


type ScanLike = MeshLike | Registration
type Result = Registration | Reconstruction | Translation | SurfaceDifference


def register(
    scan: MeshLike,
    *,
    method: str | None = None,
    unit: str | None = None,
    landmarks: PathLike | Points | None = None,
    template: PathLike | None = None,
    model: PathLike | None = None,
    refine: bool = False,
) -> Registration:
    """Fit a template to `scan`. A `landmarks` array has iBUG's 68 rows or FLAME's 51.

    A row of NaN is an omitted point.
    """
    mesh = load_mesh(scan)
    if isinstance(landmarks, str | Path):
        landmarks = read_user_landmarks(Path(landmarks), mesh)
    elif landmarks is not None:
        points = np.asarray(landmarks, float)
        if points.shape[1:] != (3,):
            raise StudioError(f"landmarks has the shape {points.shape}; expected (N, 3).")
        landmarks = sort_into_ibug_order([""] * len(points), points, "landmarks")
    options = load_registration_options(
        method, unit, to_optional_path(template), to_optional_path(model), refine
    )
    return register_mesh(mesh, options, landmarks, _get_scan_name(scan))


def reconstruct(
    scan: ScanLike, *, model: PathLike | None = None, face: int | None = None
) -> Reconstruction:
    """Pass `scan` through a `represent` model, by default the starter.

    `scan` may be a photograph's path; `face` then chooses among several, from 1 at the left.
    """
    latent_model = load_model(to_optional_path(model))
    registration = _register_scan_or_photograph(scan, latent_model.template, face)
    return reconstruct_registration(registration, latent_model)


def enhance(scan: ScanLike, *, model: PathLike | None = None) -> Translation:
    """Remove a low-quality scanner's noise with an `enhance` model, by default the starter."""
    translator = Translator(enhancement_model=load_for("enhance", to_optional_path(model)))
    return _apply_translator(translator, register_once(scan, translator.template))


def translate(
    scan: ScanLike,
    strengths: Mapping[str, float] | None = None,
    *,
    model: PathLike | None = None,
    take_off: bool = False,
    expression_of: PathLike | None = None,
    rawscan_model: PathLike | None = None,
    enhance: bool = False,
    enhance_model: PathLike | None = None,
    bare: bool = False,
    face: int | None = None,
) -> Translation:
    """Change the expression of `scan`. `strengths` maps labels to 0 to 2: `{"happiness": 0.8}`.

    `scan` may be a photograph's path; `face` then chooses among several, from 1 at the left.
    """
    options = TranslationOptions(
        strengths=strengths or {},
        model_path=to_optional_path(model),
        remove_expression=take_off,
        expression_source_path=to_optional_path(expression_of),
        rawscan_model_path=to_optional_path(rawscan_model),
        enhance=enhance,
        enhancement_model_path=to_optional_path(enhance_model),
        raw_output=bare,
    )
    translator = load_translator(options)
    registration = _register_scan_or_photograph(scan, translator.template, face)
    return _apply_translator(translator, registration)


def difference(
    before: ScanLike, after: ScanLike, *, stable: str = "forehead and nose"
) -> SurfaceDifference:
    """Measure the change in shape and volume, after aligning the scans on the `stable` region."""
    template = before.template if isinstance(before, Registration) else get_built_in_template()
    return compare_scans(register_once(before, template), register_once(after, template), stable)


def to_mesh(result: Result, *, mesh: MeshKind = "template", scan: MeshLike | None = None) -> Mesh:
    """Return the mesh that the matching command writes, in the scan's own frame and unit.

    `mesh="scan"` deforms `scan`, which must be the one that `result` was computed from.
    """
    if mesh != "template":
        return export.merge_parts(_create_parts(result, mesh, scan))
    match result:
        case Registration():
            return export.create_registration_mesh(result)
        case Reconstruction():
            return export.create_reconstruction_mesh(result)
        case Translation():
            return export.create_translation_mesh(result.registration, result.vertices)
        case SurfaceDifference():
            return build_difference_mesh(result)


def save_mesh(
    source: Result | Mesh,
    path: PathLike,
    *,
    mesh: MeshKind = "template",
    scan: MeshLike | None = None,
    overwrite: bool = False,
) -> None:
    """Write a result or mesh. `overwrite` replaces only a file that Face Studio wrote.

    `mesh` and `scan` are as in `to_mesh`. A GLB file keeps the parts of a scan or head separate.
    """
    path = Path(path)
    check_outputs([path], [], overwrite)
    if mesh != "template" and path.suffix.lower() == ".glb":
        parts = _create_parts(source, mesh, scan)
        with write_output(path) as temporary_path:
            export.write_head(temporary_path, parts)
        return
    if mesh != "template":
        output = export.merge_parts(_create_parts(source, mesh, scan))
    elif isinstance(source, Mesh):
        output = source
    elif isinstance(source, SurfaceDifference):
        output = to_mesh(source)
    else:
        output = export.add_face_texture(to_mesh(source), _get_registration(source), path)
    with write_output(path) as temporary_path:
        write_mesh(temporary_path, output, final_path=path)


def _get_registration(face: Registration | Reconstruction | Translation) -> Registration:
    return face if isinstance(face, Registration) else face.registration


def _create_parts(source: Result | Mesh, kind: MeshKind, scan: MeshLike | None) -> dict[str, Mesh]:
    check_mesh_kind(kind)
    if isinstance(source, Mesh | SurfaceDifference):
        raise StudioError(
            f"mesh={kind!r} needs a Registration, Reconstruction or Translation, "
            f"not a {type(source).__name__}."
        )
    registration = _get_registration(source)
    scan_mesh = None
    if kind == "scan" and registration.source == "scan":
        if scan is None:
            raise StudioError("mesh='scan' needs the argument scan: the scan that was registered.")
        scan_mesh = load_mesh(scan)
        check_registered_scan(scan_mesh, registration)
    rig = create_rig(kind, registration, scan_mesh)
    assert rig
    return export.convert_parts(create_posed_parts(rig, source.vertices), registration)


def register_once(scan: ScanLike, template: Template) -> Registration:
    if not isinstance(scan, Registration):
        options = RegistrationOptions(template)
        return register_mesh(load_mesh(scan), options, name=_get_scan_name(scan))
    if not scan.template.has_same_topology(template):
        raise StudioError(
            f"The registration's template has {len(scan.template.vertices):,} vertices; "
            f"expected the topology of one with {len(template.vertices):,}."
        )
    return scan


def _register_scan_or_photograph(
    scan: ScanLike, template: Template, face_number: int | None
) -> Registration:
    if isinstance(scan, str | Path):
        return register_input(Path(scan), RegistrationOptions(template), face_number)
    return register_once(scan, template)


def _apply_translator(translator: Translator, registration: Registration) -> Translation:
    summary = summarize_reasons([registration.reason, translator.source_reason])
    vertices = translator.translate_face(registration)
    return Translation(registration, vertices, summary["status"], summary["reason"])


def _get_scan_name(scan: object) -> str:
    return Path(scan).name if isinstance(scan, str | Path) else "the scan"

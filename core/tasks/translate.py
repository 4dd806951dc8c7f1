"""`translate`: enhance a scan (section 4.5), change its expression (4.6), or do both (4.7)."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from core.datasets.label_synonyms import get_canonical_label
from core.errors import StudioError
from core.inference.expression_transfer import transfer_expression
from core.inference.head_stabilization import stabilize_head
from core.inference.heads.rig import REST_TOLERANCE_MM, HeadRig, create_posed_parts
from core.io.animated_gltf import serialize_animated_glb
from core.mesh.align import align_point_to_plane
from core.mesh.mesh import Mesh, Points
from core.mesh.normals import compute_vertex_normals
from core.models.bundle import load_for, load_rawscan_model
from core.models.model import LatentModel, Model, resolve_label
from core.progress import ProgressGenerator
from core.registration.refine import match_lip_closure
from core.registration.register import RegistrationOptions
from core.registration.result import Registration, summarize_reasons
from core.storage.atomic import write_bytes
from core.tasks import export
from core.tasks.batch import ScanBatch, ScanOutcome, plan_jobs, run_jobs
from core.tasks.inputs import register_input
from core.template.template import Template

MAX_STRENGTH = 2.0


def enhance(registration: Registration, model: Model) -> Points:
    """Return the (V, 3) face that a better scanner would have seen, in the registration's frame."""
    model.check_template(registration.template)
    vertices = registration.vertices
    alignment = model.compute_alignment(vertices)
    enhanced = alignment.invert()(model.predict(alignment(vertices)))
    if model.network.architecture.displacement:
        return enhanced
    # A face that is decoded from a code has the average lip gap, and its own pose.
    if model.template.guide is None:
        enhanced = match_lip_closure(enhanced, vertices)
    normals = compute_vertex_normals(enhanced, model.template.triangles)
    return align_point_to_plane(enhanced, vertices, normals, registration.weights)(enhanced)


def check_strengths(strengths: Mapping[str, float], model: Model) -> None:
    for label, strength in strengths.items():
        resolve_label(label, model.labels)
        if not 0 <= strength <= MAX_STRENGTH:
            raise StudioError(
                f"The strength of {label} must be from 0 to {MAX_STRENGTH:g}, not {strength:g}."
            )


class Expressions:
    """Caches one face's displacement towards each of a model's labels, so that a mix is one sum.

    A displacement is a difference of two model outputs, which keeps the person's own detail.
    """

    def __init__(self, model: Model, vertices: Points) -> None:
        self.model = model
        self.vertices = vertices
        alignment = model.compute_alignment(vertices)
        aligned = alignment(vertices)
        unchanged_output = model.predict(aligned)
        outputs = [
            stabilize_head(model.predict(aligned, label), unchanged_output, model.template)
            for label in model.labels
        ]
        self.displacements = ((np.stack(outputs) - unchanged_output) @ alignment.rotation).astype(
            np.float32
        )
        """(L, V, 3) mm from the face as it is to each label."""
        self._residuals = (aligned - unchanged_output) @ alignment.rotation
        neutral_indices = [
            index
            for index, label in enumerate(model.labels)
            if get_canonical_label(label) == "neutral"
        ]
        self._neutral_displacements = self.displacements[neutral_indices or slice(None)].mean(
            axis=0
        )

    def mix(self, strengths: Mapping[str, float], bare: bool = False) -> Points:
        """Return (V, 3) vertices. Strength 0 changes nothing, and 1 gives the label in full.

        With `bare`, the result is the model's raw output, without the person's own detail.
        """
        check_strengths(strengths, self.model)
        labels = self.model.labels
        weights = np.zeros(len(labels), np.float32)
        for label, strength in strengths.items():
            weights[labels.index(resolve_label(label, labels))] = strength
        # Each displacement also removes the face's own expression, which must happen only once.
        excess = max(weights.sum() - 1, 0) * self._neutral_displacements
        displacements = np.einsum("l,lvd->vd", weights, self.displacements) - excess
        return self.vertices + displacements - (self._residuals if bare else 0)


def write_expression_targets(
    path: Path, face: Mesh, model: Model, rig: HeadRig | None = None
) -> None:
    """Write a GLB with each label of the expression `model` as a morph target.

    With `rig`, which must be in the frame of `face`, its parts are written instead of `face`.
    """
    expressions = Expressions(model, face.vertices)
    # The offset keeps a scan's teeth and eyeballs from collapsing in the base shape.
    base_vertices = face.vertices + 2 * REST_TOLERANCE_MM
    parts = create_posed_parts(rig, base_vertices) if rig else {"face": face}
    faces = {label: expressions.mix({label: 1}) for label in model.labels}
    targets = {
        label: rig.deform(vertices) if rig else {"face": vertices}
        for label, vertices in faces.items()
    }
    write_bytes(path, serialize_animated_glb(parts, targets, export.GENERATED_COMMENT))


@dataclass(frozen=True, eq=False)
class Translator:
    """Applies those of its models that are set: enhancement, then rawscan, then expression."""

    enhancement_model: Model | None = None
    rawscan_model: LatentModel | None = None
    """Replaces the face's expression with that of `source_vertices`, or else removes it."""
    source_vertices: Points | None = None
    source_reason: str = ""
    """Why the registration of `source_vertices` needs review, if it does."""
    expression_model: Model | None = None
    strengths: Mapping[str, float] = field(default_factory=dict)
    raw_output: bool = False

    def __post_init__(self) -> None:
        if not self.expression_model:
            return
        check_strengths(self.strengths, self.expression_model)
        if self.enhancement_model and not self.enhancement_model.template.has_same_topology(
            self.template
        ):
            raise StudioError(
                "The enhancement and expression models were trained on different templates, of "
                f"{len(self.enhancement_model.template.vertices):,} and "
                f"{len(self.template.vertices):,} vertices."
            )

    @property
    def template(self) -> Template:
        model = self.expression_model or self.rawscan_model or self.enhancement_model
        assert model
        return model.template

    def translate_face(self, registration: Registration) -> Points:
        """Return (V, 3) vertices in the registration's frame."""
        vertices = registration.vertices
        if self.enhancement_model:
            vertices = enhance(registration, self.enhancement_model)
        if self.rawscan_model:
            self.rawscan_model.check_template(registration.template)
            vertices = transfer_expression(self.rawscan_model, vertices, self.source_vertices)
        if self.expression_model:
            self.expression_model.check_template(registration.template)
            expressions = Expressions(self.expression_model, vertices)
            vertices = expressions.mix(self.strengths, self.raw_output)
        return vertices

    def write_result(
        self, registration: Registration, path: Path, rig: HeadRig | None = None
    ) -> dict[str, Any]:
        start_time = time.perf_counter()
        vertices = self.translate_face(registration)
        seconds = registration.seconds + time.perf_counter() - start_time
        if rig:
            export.write_rig(path, rig, registration, vertices)
        else:
            export.write_translation(path, registration, vertices)
        distances_mm = np.linalg.norm(vertices - registration.vertices, axis=1)
        return summarize_reasons([registration.reason, self.source_reason]) | {
            "seconds": seconds,
            "generated": True,
            "landmarks": registration.to_scan(registration.transfer_landmarks(vertices)).tolist(),
            "enhanced": bool(self.enhancement_model),
            "strengths": dict(self.strengths),
            "moved_mm": float(np.average(distances_mm, weights=registration.weights)),
        }


@dataclass(frozen=True)
class TranslationOptions:
    """The options of `translate`. A model path of None selects the starter."""

    strengths: Mapping[str, float] = field(default_factory=dict)
    model_path: Path | None = None
    remove_expression: bool = False
    expression_source_path: Path | None = None
    rawscan_model_path: Path | None = None
    enhance: bool = False
    enhancement_model_path: Path | None = None
    raw_output: bool = False

    def __post_init__(self) -> None:
        if not (self.strengths or self.uses_rawscan):
            raise StudioError("Give a --label, --take-off or --expression-of.")

    @property
    def uses_rawscan(self) -> bool:
        return self.remove_expression or self.expression_source_path is not None


def load_translator(options: TranslationOptions, unit: str | None = None) -> Translator:
    """Load the models, and register the expression's source scan in `unit`."""
    enhances = options.enhance or options.enhancement_model_path
    translator = Translator(
        expression_model=load_for("expression", options.model_path) if options.strengths else None,
        enhancement_model=load_for("enhance", options.enhancement_model_path) if enhances else None,
        rawscan_model=load_rawscan_model(options.rawscan_model_path)
        if options.uses_rawscan
        else None,
        strengths=options.strengths,
        raw_output=options.raw_output,
    )
    source_path = options.expression_source_path
    if source_path is None:
        return translator
    source = register_input(source_path, RegistrationOptions(unit=unit))
    reason = source.reason and f"in {source_path.name}, {source.reason}"
    return replace(translator, source_vertices=source.vertices, source_reason=reason)


def translate_scans(
    batch: ScanBatch, options: TranslationOptions
) -> ProgressGenerator[list[ScanOutcome]]:
    jobs = plan_jobs(batch, options.expression_source_path)
    translator = load_translator(options, batch.unit)
    registration_options = batch.create_options(translator.template)
    return (yield from run_jobs(jobs, registration_options, translator.write_result))

"""Decide whether a run protects its subjects, and compute its template and mean if it does."""

import numpy as np

from core.datasets.aligned_faces import AlignedShapes
from core.datasets.dataset import Dataset, Entry
from core.mesh.align import compute_procrustes_mean
from core.mesh.mesh import Array, Points
from core.models.model import Model
from core.models.personal_data import PrivacyStatus
from core.models.protection.face_prior import FacePrior
from core.models.protection.groups import sample_entries
from core.models.protection.limits import MIN_GRADIENT_SUBJECTS, MIN_SUBJECTS, count_subjects
from core.models.protection.statistics import compute_protected_mean
from core.synthetic.generic_template import make_generic_template, reshape_template
from core.template.guide_attachment import attach_to_guide
from core.training.config import TrainingConfig


def choose_privacy(
    settings: TrainingConfig,
    dataset: Dataset,
    entries: list[Entry],
    parent: Model | None,
    is_validated: bool,
) -> PrivacyStatus:
    """Return how a run treats its training `entries`, given whether it has validation subjects."""
    if parent and parent.is_personal_data:
        return PrivacyStatus(is_personal_data=True)
    if dataset.preprocessing is None:  # a synthetic dataset contains no personal data
        return PrivacyStatus()
    if not (settings.protect_subjects and settings.supports_protection):
        return PrivacyStatus(is_personal_data=True)
    subject_count = count_subjects(entries)
    return PrivacyStatus(
        is_protected=True,
        is_linear_only=subject_count < MIN_GRADIENT_SUBJECTS or not is_validated,
        is_prior_only=subject_count < MIN_SUBJECTS,
    )


def fit_face_prior(
    dataset: Dataset, entries: list[Entry], parent: Model | None
) -> tuple[FacePrior, Points]:
    """Return the prior on the protected model's template, and that model's (V, 3) mean."""
    template = dataset.template
    is_built_in = template.guide is None
    vertex_mask = np.ones(len(template.vertices), bool)
    if parent:
        parent_basis = parent.network.linear_basis
        if not is_built_in and parent_basis is not None:
            template = parent.template
            vertex_mask = parent_basis.mask.numpy()
        return FacePrior(template, vertex_mask), parent.network.mean.numpy()

    entries = [entries[index] for index in sample_entries(entries)]
    has_own_mean = count_subjects(entries) >= MIN_SUBJECTS
    if not is_built_in:
        template = make_generic_template(template)
        vertex_mask = (
            _find_scanned_vertices(dataset, entries)
            if has_own_mean
            else attach_to_guide(template).is_constrained
        )
    face_prior = FacePrior(template, vertex_mask)
    mean = template.vertices
    if has_own_mean:
        vertex_weights = dataset.template.areas * vertex_mask
        procrustes_mean = compute_procrustes_mean(
            lambda: (dataset.load_shape(entry)[0] for entry in entries), mean, vertex_weights
        )
        shapes = AlignedShapes(
            dataset, entries, procrustes_mean.astype(np.float32), vertex_weights=vertex_weights
        )
        mean = compute_protected_mean(shapes, face_prior)
    mean = mean.astype(np.float32)
    if not is_built_in:
        face_prior = FacePrior(reshape_template(template, mean, dataset.template), vertex_mask)
    return face_prior, mean


def _find_scanned_vertices(dataset: Dataset, entries: list[Entry]) -> Array:
    """Return (V,) whether any scan covers each vertex. The others hold the template's geometry."""
    is_scanned = np.zeros(len(dataset.template.vertices), bool)
    for entry in entries:
        is_scanned |= dataset.load_shape(entry)[1]
    return is_scanned

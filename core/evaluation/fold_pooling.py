"""Pool the comparisons of cross-validation folds into one, in which each face is tested once."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from core.evaluation.ced import ErrorDistribution
from core.evaluation.comparison import LEAKAGE_WARNINGS, Comparison, MethodScore
from core.evaluation.scores import MeasureErrors


def pool_comparisons(folds: Sequence[Comparison]) -> Comparison:
    """Each of `folds` has the same methods in the same order, on different test subjects."""
    scores_by_method = zip(*(fold.scores for fold in folds), strict=True)
    return replace(
        folds[0],
        pairs=[pair for fold in folds for pair in fold.pairs],
        scores=[_pool_scores(scores) for scores in scores_by_method],
        training_subject_count=min(fold.training_subject_count for fold in folds),
        leaked_scans=[match for fold in folds for match in fold.leaked_scans],
        unscored_labels=tuple(sorted({label for fold in folds for label in fold.unscored_labels})),
        fold_pair_counts=tuple(len(fold.pairs) for fold in folds),
    )


def _pool_scores(scores: Sequence[MethodScore]) -> MethodScore:
    statuses = [score.leakage_status for score in scores]
    return replace(
        scores[0],
        name=_pool_names([score.name for score in scores]),
        errors={
            measure: _pool_errors([score.errors[measure] for score in scores])
            for measure in scores[0].errors
        },
        leakage_status=max(statuses, key=list(LEAKAGE_WARNINGS).index),
    )


def _pool_names(names: list[str]) -> str:
    """Return the common name, with a range for a component count that varies: `PCA 31-33`."""
    matches = [re.fullmatch(r"(.* )(\d+)", name) for name in names]
    counts = [int(match[2]) for match in matches if match]
    if len(set(counts)) < 2 or matches[0] is None:
        return names[0]
    return f"{matches[0][1]}{min(counts)}-{max(counts)}"


def _pool_errors(folds: Sequence[MeasureErrors]) -> MeasureErrors:
    return MeasureErrors(
        distribution=ErrorDistribution.from_distributions([fold.distribution for fold in folds]),
        by_face=np.concatenate([fold.by_face for fold in folds]),
        face_sums=np.concatenate([fold.face_sums for fold in folds]),
        face_counts=np.concatenate([fold.face_counts for fold in folds]),
        vertex_sums=np.sum([fold.vertex_sums for fold in folds], axis=0),
        vertex_counts=np.sum([fold.vertex_counts for fold in folds], axis=0),
    )

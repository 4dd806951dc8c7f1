import numpy as np
import pytest
from scipy import stats

from core.evaluation.paired_difference import compute_paired_difference


def test_interval_matches_paired_t_test_of_subject_means(rng):
    first = rng.normal(2, 0.5, (12, 3))
    second = first + rng.normal(0.1, 0.05, (12, 3))
    subjects = np.repeat(np.arange(12), 3)
    difference = compute_paired_difference(first.ravel(), second.ravel(), subjects)
    expected = stats.ttest_rel(first.mean(axis=1), second.mean(axis=1)).confidence_interval()
    assert difference.confidence_interval == pytest.approx(tuple(expected))
    assert (difference.subject_count, difference.verdict) == (12, "lower error")


@pytest.mark.parametrize(
    ("subject_count", "offset", "expected"),
    [
        (1, 1, "too few subjects to tell"),
        (4, 1, "too few subjects to tell"),
        (20, -1, "higher error"),
        (20, 0, "no clear difference"),
    ],
)
def test_verdict_depends_on_subject_count_and_not_face_count(subject_count, offset, expected):
    first = np.full(200, 3.0)
    subjects = np.arange(200) % subject_count
    second = first + offset + 0.1 * (-1) ** subjects
    assert compute_paired_difference(first, second, subjects).verdict == expected

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from core.evaluation.bootstrap import compute_confidence_interval
from core.evaluation.ced import ErrorDistribution, ErrorHistogram
from core.evaluation.scores import Scorer
from core.evaluation.specificity import NearestShapeSearch, compute_mean_distances
from core.evaluation.surface_error import (
    compute_angles_degrees,
    compute_interocular_mm,
    fit_anisotropic_icp,
    select_near_nose,
)
from core.mesh.align import Transform
from core.mesh.decimate import decimate_quadric
from core.mesh.mesh import Mesh
from core.mesh.normals import compute_vertex_normals
from core.mesh.spatial_query import MeshQuery

SMALL_TRANSFORM = Transform(
    Rotation.from_rotvec([0.02, -0.03, 0.01]).as_matrix(), np.array([1.0, -1.5, 0.7])
)


def test_ced_statistics_match_hand_computed_values():
    ced = ErrorDistribution.from_errors(np.array([3.0, 0, 1, 1]))
    assert ced.mean == 1.25
    assert ced.compute_auc(2) == 0.5
    assert ced.compute_failure_rate(2) == 0.25
    assert ced.compute_failure_rate(3) == 0
    assert list(ced.compute_cdf(np.array([0, 0.9, 1, 3]))) == [0.25, 0.25, 0.75, 1]


def test_histogram_matches_statistics_of_uniform_distribution():
    histogram = ErrorHistogram()
    for errors in np.split(np.linspace(0, 4, 400_000), 10):
        histogram.add_errors(errors)
    ced = histogram.compute_distribution()
    assert ced.mean == pytest.approx(2, rel=1e-5)
    assert ced.std == pytest.approx(4 / 12**0.5, rel=1e-5)
    assert ced.compute_auc(2) == pytest.approx(0.25, abs=1e-3)
    assert ced.compute_failure_rate(3) == pytest.approx(0.25, abs=1e-3)


def test_confidence_interval_resamples_subjects_not_faces(rng):
    values = rng.normal(5, 2, 400)
    subjects = np.arange(400)
    lower, upper = compute_confidence_interval(values, np.ones(400), subjects)
    assert (upper - lower) / 2 == pytest.approx(1.96 * values.std() / 20, rel=0.08)
    duplicated_interval = compute_confidence_interval(
        np.tile(values, 9), np.ones(3600), np.tile(subjects, 9)
    )
    assert duplicated_interval == pytest.approx((lower, upper))
    assert compute_confidence_interval(values, np.ones(400), np.zeros(400)) is None


def test_unscanned_vertices_are_excluded_from_errors(template):
    scanned = template.vertices[:, 0] > 0
    prediction = template.vertices + np.where(scanned[:, None], [0, 3, 4], 50)
    scorer = Scorer(template, normalization_mm=100, include_surface_errors=False)
    scorer.add_predictions([Mesh(prediction, template.triangles)], template.vertices, scanned)
    errors = scorer.summarize_errors(0)
    assert errors["mm"].distribution.mean == pytest.approx(5)
    assert errors["normalised"].distribution.mean == pytest.approx(0.05)
    assert np.array_equal(errors["mm"].vertex_counts, scanned)
    assert errors["degrees"].distribution.compute_quantile(0.9) < 1e-3


def test_angles_of_parallel_orthogonal_and_opposite_normals():
    x_axes = np.eye(3)[[0, 0, 0]]
    normals = np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0]])
    assert compute_angles_degrees(x_axes, normals) == pytest.approx([0, 90, 180])


def test_anisotropic_icp_recovers_transform_between_different_samplings(template):
    coarse_vertices, triangles = decimate_quadric(template.vertices, template.triangles, 0.15)
    points = SMALL_TRANSFORM(coarse_vertices)
    transform = fit_anisotropic_icp(
        points,
        compute_vertex_normals(points, triangles),
        template.vertices,
        compute_vertex_normals(template.vertices, template.triangles),
    )
    assert np.linalg.norm(transform(points) - coarse_vertices, axis=1).mean() < 0.1


def test_3drmse_recovers_known_displacement_across_pose_and_topology(template):
    target = template.vertices
    heights_mm = 0.4 * np.sin(target[:, 1] / 3)
    displaced = target + heights_mm[:, None] * compute_vertex_normals(target, template.triangles)
    remeshed = trimesh.Trimesh(
        SMALL_TRANSFORM(displaced), template.triangles[:, ::-1], process=False
    ).subdivide()
    prediction = Mesh(np.array(remeshed.vertices), np.array(remeshed.faces))
    scorer = Scorer(template, normalization_mm=100, include_surface_errors=True)
    scorer.add_predictions([prediction], target, np.ones(len(target), bool))
    errors = scorer.summarize_errors(0)
    rms_mm = np.sqrt(np.mean(heights_mm[select_near_nose(target, template)] ** 2))
    interocular_mm = compute_interocular_mm(target, template)
    assert errors["3drmse"].by_face == pytest.approx([rms_mm / interocular_mm], rel=0.1)
    assert errors["degrees"].distribution.mean < 10
    assert "mm" not in errors
    assert 80 < interocular_mm < 100


def test_closest_point_distances_match_trimesh(template, rng):
    points = template.vertices[::400] + rng.normal(size=3)
    mesh = trimesh.Trimesh(template.vertices, template.triangles)
    expected = trimesh.proximity.closest_point_naive(mesh, points)[1]
    actual = MeshQuery(template.vertices, template.triangles).find_closest_points(points).distances
    assert np.allclose(actual, expected)


def test_nearest_shape_search_matches_brute_force(dataset, rng):
    shapes = np.stack([dataset.load_shape(entry)[0] for entry in dataset.entries])
    samples = shapes[:12]
    references = shapes[12:]
    scanned = dataset.template.vertices[:, 1] < rng.uniform(40, 120, (len(references), 1))
    expected = [
        min(
            np.linalg.norm(sample - reference, axis=1)[mask].mean()
            for reference, mask in zip(references, scanned, strict=True)
        )
        for sample in samples
    ]
    search = NearestShapeSearch(references, scanned, dataset.template)
    assert search.compute_distances(samples) == pytest.approx(expected, rel=1e-5)
    assert compute_mean_distances(samples, samples + np.float32([0, 3, 4])) == pytest.approx(5)

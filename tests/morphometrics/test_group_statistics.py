"""The numbers of a group analysis, against R's vegan, direct regression and known effects."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks import group_statistics as simulation
from core.datasets.columns import Column
from core.errors import StudioError
from core.mesh.normals import compute_vertex_normals
from core.morphometrics.statistics import pca, permutation
from core.morphometrics.statistics.analysis import analyze_sample
from core.morphometrics.statistics.config import AnalysisConfig
from core.morphometrics.statistics.design import create_design
from core.morphometrics.statistics.landmark_sample import load_landmark_sample
from core.morphometrics.statistics.symmetry import create_mirror
from core.progress import finish

VEGAN_DIRECTORY = Path(__file__).parent / "vegan"
QUICK_CONFIG = AnalysisConfig(permutation_count=99)


@pytest.fixture(scope="module")
def vegan():
    with (VEGAN_DIRECTORY / "expected.csv").open() as file:
        return {name: np.array(values, float) for name, *values in csv.reader(file)}


@pytest.fixture(scope="module")
def coarse_pool():
    return simulation.create_coarse_pool(120, np.random.default_rng(0))


@pytest.fixture
def pool(coarse_pool, rng):
    return replace(coarse_pool, rng=rng)


def analyze_specimens(table=VEGAN_DIRECTORY / "specimens.csv", **options):
    config = AnalysisConfig(**options)
    sample = finish(load_landmark_sample(VEGAN_DIRECTORY / "landmarks.tps", config, table))
    return finish(analyze_sample(sample, config))


def build_design(subjects, config, **columns):
    named = {name: Column(name, tuple(values)) for name, values in columns.items()}
    return create_design(named, list(subjects), config)


@pytest.mark.parametrize("size", ["kept", "removed"])
@pytest.mark.parametrize(
    ("name", "by", "covariates"),
    [
        ("group", "group", ()),
        ("group_adjusted", "group", ("age", "sex")),
        ("age_adjusted", "age", ("group",)),
    ],
)
def test_r_squared_and_f_match_vegan(vegan, size, name, by, covariates):
    result = analyze_specimens(by=by, covariates=covariates, remove_size=size == "removed")
    actual = [result.r_squared, result.f_statistic]
    np.testing.assert_allclose(actual, vegan[f"{size}_{name}"], rtol=1e-6)


@pytest.mark.parametrize("size", ["kept", "removed"])
def test_distances_sizes_and_variances_match_vegan(vegan, size):
    result = analyze_specimens(by="group", remove_size=size == "removed")
    sample = result.sample
    for actual, name in [
        (sample.centroid_sizes, "centroid_sizes"),
        (sample.procrustes_distances, f"{size}_distances"),
        (list(result.compute_group_distances().values()), f"{size}_group_distances"),
        (sample.pca.variance_fractions[:5], f"{size}_variance_fractions"),
    ]:
        np.testing.assert_allclose(actual, vegan[name], rtol=1e-6, err_msg=name)


def test_paired_f_matches_vegan_with_subject_as_factor(vegan, tmp_path):
    table = tmp_path / "visits.csv"
    table.write_text((VEGAN_DIRECTORY / "specimens.csv").read_text().replace("person", "subject"))
    result = analyze_specimens(table, by="visit", covariates=("age",))
    assert result.is_paired
    assert result.degrees_of_freedom == (2, 9)
    assert result.f_statistic == pytest.approx(vegan["kept_visit_paired"][1], rel=1e-6)


def test_p_values_with_missing_points_match_freedman_lane_loop(rng):
    count = 24
    scanned = rng.random((count, 6)) > 0.12
    scanned[:, :3] = True
    groups = np.arange(count) % 2.0
    ages = groups + rng.normal(size=count)
    shapes = 20 * rng.normal(size=(6, 3)) + rng.normal(size=(count, 6, 3))
    shapes[:, 4, 0] += 2 * groups + ages
    study = simulation.Study(shapes, np.arange(count), {"tested": groups, "age": ages}, scanned)
    result = simulation.analyze_study(study, None, QUICK_CONFIG)
    model = np.column_stack([np.ones(count), ages, groups])
    sample = result.sample

    def compute_residuals(matrix, values):
        return values - matrix @ np.linalg.lstsq(matrix, values)[0]

    def compute_statistics(permuted_model):
        sums = []
        for values, rows in zip(sample.coordinates.swapaxes(0, 1), sample.scanned.T, strict=True):
            residuals = compute_residuals(model[rows, :2], values[rows].astype(float))
            reduced, full = (
                np.sum(compute_residuals(permuted_model[rows, :width], residuals) ** 2)
                for width in (2, 3)
            )
            sums.append((reduced - full, full, rows.sum() - 3))
        effect, residual, degrees = np.transpose(sums)
        return effect.mean() * degrees.sum() / residual.sum(), effect * degrees / residual

    # The design's rows are in the order of the subjects' names.
    order = np.argsort(sample.subjects)
    permutation_rng = np.random.default_rng(QUICK_CONFIG.seed)
    null = [
        compute_statistics(model[order[permutation_rng.permutation(count)]][np.argsort(order)])
        for _ in range(99)
    ]
    overall, local = compute_statistics(model)
    assert result.tested_mask.all()
    assert not sample.scanned.all()
    assert result.f_statistic == pytest.approx(overall)
    assert result.p_value == (1 + sum(value >= overall for value, _ in null)) / 100
    expected = (1 + sum(values.max() >= local for _, values in null)) / 100
    np.testing.assert_array_equal(result.p_corrected, expected)
    assert len(set(expected)) > 2


def test_bump_in_one_of_two_groups_of_60_is_found_and_located(template, rng):
    bump, distances = simulation.create_bump(template, "Cheek")
    groups = np.arange(120) % 2.0
    shapes = simulation.sample_faces(120, rng) + groups[:, None, None] * bump
    study = simulation.Study(shapes, np.arange(120), {"tested": groups})
    result = simulation.analyze_study(study, template, QUICK_CONFIG)
    assert result.significant_mask[distances.argmin()]
    assert distances[result.significant_mask].max() < 20


def test_paired_test_recovers_change_that_is_hidden_between_subjects(pool):
    vertices = pool.template.vertices
    tip = vertices[:, 2].argmax()
    visits = np.tile(["before", "after"], 12)
    shapes = np.repeat(pool.draw_people(12), 2, axis=0)
    shapes += pool.rng.normal(0, simulation.NOISE_MM, shapes.shape)
    shapes[visits == "after", tip, 2] += 1
    study = simulation.Study(shapes, np.arange(24) // 2, {"tested": visits})
    paired = simulation.analyze_study(study, pool.template, QUICK_CONFIG)
    assert paired.effect_label == "after minus before"
    assert paired.effect[tip, 2] == pytest.approx(1, abs=0.1)
    assert paired.significant_mask[tip]
    assert paired.significant_mask.mean() < 0.01
    unpaired = replace(study, subjects=np.arange(24))
    assert not simulation.analyze_study(unpaired, pool.template, QUICK_CONFIG).significant_mask[tip]


def test_paired_test_does_not_spread_local_change_over_face(pool):
    vertices = pool.template.vertices
    is_chin = vertices[:, 1] < np.percentile(vertices[:, 1], 10)
    visits = np.arange(40) % 2.0
    shapes = np.repeat(pool.draw_people(20), 2, axis=0)
    shapes += pool.rng.normal(0, simulation.NOISE_MM, shapes.shape)
    shapes[1::2] += 4 * is_chin[:, None] * compute_vertex_normals(vertices, pool.template.triangles)
    study = simulation.Study(shapes, np.arange(40) // 2, {"tested": visits})
    result = simulation.analyze_study(study, pool.template, QUICK_CONFIG)
    assert result.significant_mask[is_chin].all()
    assert result.significant_mask[~is_chin].mean() < 0.02
    assert np.abs(result.effect_mm[~is_chin]).mean() < 0.05
    before, after = result.group_means.values()
    np.testing.assert_allclose(after.vertices - before.vertices, result.effect, atol=1e-3)


def test_hole_in_one_scan_leaves_no_dent_in_mean(pool):
    shapes = pool.faces[:5].copy()
    shapes[0] *= 1.3
    complete = simulation.Study(shapes.copy(), np.arange(5), {})
    hole = np.abs(pool.template.vertices - [40, 0, 0])[:, :2].sum(axis=1).argmin()
    scanned = np.ones(shapes.shape[:2], bool)
    scanned[0, hole] = False
    expected, actual = (
        simulation.create_study_sample(study, pool.template, QUICK_CONFIG)
        for study in (complete, simulation.Study(shapes, np.arange(5), {}, scanned))
    )
    dent = expected.coordinates[1:, hole].mean(axis=0) - expected.mean_shape[hole]
    error = actual.mean_shape[hole] - expected.mean_shape[hole]
    assert np.linalg.norm(error) < 0.35 * np.linalg.norm(dent)


def test_huge_effect_does_not_beat_exact_minimum_p_value(pool):
    shapes = np.repeat(pool.draw_people(4), 2, axis=0)
    shapes += pool.rng.normal(0, 0.01, shapes.shape)
    shapes[1::2, ::10, 2] += 3
    study = simulation.Study(shapes, np.arange(8) // 2, {"tested": np.arange(8) % 2.0})
    result = simulation.analyze_study(study, pool.template, QUICK_CONFIG)
    assert result.p_corrected.min() == result.p_value == pytest.approx(1 / 8, abs=0.07)
    assert result.status == "review"


def test_duplicated_scans_add_no_evidence(pool):
    study = simulation.simulate_confounder(pool)
    rows = np.repeat(study.subjects, 3)
    columns = {name: values[rows] for name, values in study.columns.items()}
    repeated = simulation.Study(study.shapes[rows], rows, columns)
    expected = simulation.analyze_study(study, pool.template, QUICK_CONFIG)
    actual = simulation.analyze_study(repeated, pool.template, QUICK_CONFIG)
    assert (actual.scan_count, actual.subject_count) == (120, 40)
    assert actual.f_statistic == pytest.approx(expected.f_statistic, rel=1e-4)
    np.testing.assert_allclose(actual.p_corrected, expected.p_corrected, atol=0.011)


@pytest.mark.parametrize("simulate", [simulation.simulate_holes, simulation.simulate_visits])
def test_unscanned_coordinates_change_no_result(pool, simulate):
    study = simulate(pool)
    scanned = pool.rng.random(study.shapes.shape[:2]) > 0.05
    scanned[::2, :20] = False
    results = []
    for offset in (0, 30):
        shapes = study.shapes + offset * ~scanned[..., None]
        changed = replace(study, shapes=shapes, scanned=scanned.copy())
        results.append(simulation.analyze_study(changed, pool.template, QUICK_CONFIG))
    first, second = results
    assert np.isnan(first.p_corrected[:20]).all()
    assert first.tested_mask[20:].mean() > 0.9
    assert first.f_statistic == pytest.approx(second.f_statistic, rel=1e-5)
    np.testing.assert_allclose(first.sample.pca.scores, second.sample.pca.scores, atol=1e-2)
    np.testing.assert_allclose(
        first.effect[first.tested_mask], second.effect[first.tested_mask], atol=1e-4
    )


def test_result_is_independent_of_batch_size(pool, monkeypatch):
    study = simulation.simulate_visits(pool)
    expected = simulation.analyze_study(study, pool.template, QUICK_CONFIG)
    monkeypatch.setattr(permutation, "MAX_BATCH_ROW_COUNT", 100)
    actual = simulation.analyze_study(study, pool.template, QUICK_CONFIG)
    assert actual.p_value == expected.p_value
    np.testing.assert_array_equal(actual.p_corrected, expected.p_corrected)


def test_subspace_iteration_matches_singular_value_decomposition(coarse_pool, monkeypatch):
    shapes = coarse_pool.faces
    mean = shapes.mean(axis=0)
    left, singular_values, _ = np.linalg.svd((shapes - mean).reshape(120, -1), full_matrices=False)
    monkeypatch.setattr(pca, "MAX_EXACT_SHAPE_COUNT", 0)
    result = finish(pca.compute_principal_components(shapes, np.ones(len(mean), bool), mean))
    expected_scores = np.abs(left * singular_values)[:, :10]
    np.testing.assert_allclose(np.abs(result.scores[:, :10]), expected_scores, atol=0.05)
    lengths = np.linalg.norm(result.components.reshape(30, -1), axis=1)
    np.testing.assert_allclose(lengths, singular_values[:30] / np.sqrt(119), rtol=1e-3)


def test_symmetric_and_asymmetric_components_partition_variance(template, rng):
    shapes = simulation.sample_faces(6, rng)
    bump, _ = simulation.create_bump(template, "Cheek")
    shapes[0] += 4 * bump
    offsets = {}
    for component in ("total", "symmetric", "asymmetric"):
        study = simulation.Study(shapes.copy(), np.arange(6), {})
        config = AnalysisConfig(component=component)
        sample = simulation.create_study_sample(study, template, config)
        offsets[component] = sample.coordinates - sample.mean_shape
    mirrored = {
        name: values[:, template.mirror_indices] * [-1, 1, 1] for name, values in offsets.items()
    }
    np.testing.assert_allclose(mirrored["symmetric"], offsets["symmetric"], atol=1e-3)
    np.testing.assert_allclose(mirrored["asymmetric"], -offsets["asymmetric"], atol=1e-3)
    sums = {name: np.sum(values**2) for name, values in offsets.items()}
    assert sums["symmetric"] + sums["asymmetric"] == pytest.approx(sums["total"], rel=1e-3)


def test_asymmetric_template_is_mirrored_through_its_guide(coarse_pool, template):
    with pytest.raises(StudioError, match="left and right"):
        create_mirror(coarse_pool.template)
    vertices = coarse_pool.template.vertices
    mirror = create_mirror(replace(coarse_pool.template, guide=template.vertices))
    errors = np.linalg.norm(mirror.reflect_points(vertices) - vertices, axis=1)
    assert mirror.has_counterpart.mean() > 0.7
    assert np.median(errors[mirror.has_counterpart]) < 0.5


def test_paired_design_averages_repeats_and_omits_incomplete_subjects():
    design = build_design(
        "aaabbccdde",
        AnalysisConfig("visit", ("sex",)),
        visit=["pre", "pre", "post", *["pre", "post"] * 3, "pre"],
        sex="fffmmffmmf",
    )
    assert design.is_paired
    assert (design.scan_count, design.subject_count, len(design.basis)) == (9, 4, 4)
    assert design.effect_labels == ["post minus pre"]
    assert design.covariates == []
    assert design.compute_min_p_value() == 1 / 8
    assert "1 scan whose subject has only one value of visit" in design.notes[0]


@pytest.mark.parametrize(("interval", "is_paired"), [(0.01, False), (5.0, True)])
def test_numeric_column_is_paired_only_if_it_varies_within_subjects(interval, is_paired):
    ages = [10.0 + index // 2 + interval * (index % 2) for index in range(10)]
    assert build_design("aabbccddee", AnalysisConfig("age"), age=ages).is_paired == is_paired


def test_missing_values_and_redundant_covariates_are_left_out_with_notes():
    years = [20.0, 31.0, 45.0, None, 28.0, 52.0, 39.0, 33.0]
    design = build_design(
        "abcdefgh",
        AnalysisConfig(
            "Site", ("years", "months", "constant"), categorical=("site",), baseline="2"
        ),
        site=[1.0, 2.0, 3.0, 1.0, 2.0, 3.0, 1.0, 2.0],
        years=years,
        months=[value and 12 * value for value in years],
        constant=[1.0] * 8,
    )
    assert design.covariates == ["years"]
    assert design.effect_labels == ["site 1 minus 2", "site 3 minus 2"]
    assert design.notes[0] == "Left out: 1 scan with no years."
    assert len(design.notes) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "weight"}, "no column 'weight'; expected one of name, group"),
        ({"by": "constant"}, "Every scan has the constant x"),
        ({"by": "rare"}, "Only one subject has the rare y"),
        ({"covariates": ("site",)}, "cannot be separated"),
        ({"covariates": ("group",)}, "both the tested column and a covariate"),
        ({"covariates": ("name",)}, "Too few subjects"),
        ({"design": "within"}, "cannot be paired"),
        ({"baseline": "z"}, "No scan has the group 'z'"),
    ],
)
def test_invalid_design_is_named(options, message):
    columns = {"group": "aaabbb", "site": "xxxyyy", "constant": "xxxxxx", "rare": "xxxxxy"}
    with pytest.raises(StudioError, match=message):
        build_design(
            "abcdef", AnalysisConfig(**{"by": "group"} | options), name="abcdef", **columns
        )

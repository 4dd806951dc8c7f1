"""Distances and volumes between two scans, with scanner noise."""

import csv
import json
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from scipy.spatial import KDTree

import facestudio
from app.cli.main import main
from core.editing.comparison_settings import (
    ComparisonSettings,
    PaintedRegions,
    write_painted_regions,
)
from core.errors import StudioError
from core.io.meshes import read_mesh, write_mesh
from core.mesh.normals import compute_area_vectors, compute_vertex_areas
from core.mesh.polylines import split_strokes
from core.mesh.spatial_query import MeshQuery
from core.mesh.submesh import extract_submesh
from core.morphometrics.difference.comparison import create_comparison
from core.morphometrics.difference.export import build_difference_mesh
from core.morphometrics.difference.masks import create_painted_mask
from core.morphometrics.difference.regions import measure_region, measure_regions
from core.morphometrics.difference.surface_difference import compare_scans, measure_asymmetry
from core.registration.register import register
from core.synthetic.scan_simulator import HIGH_QUALITY, ScanConditions
from tests.support.scan_factories import SWELLING_WIDTH_MM, add_swelling, simulate_scan

QUALITY = replace(HIGH_QUALITY, step_mm=1.3, hole_fraction=0)


@pytest.fixture(scope="module")
def scan():
    return simulate_scan(70, quality=QUALITY, conditions=ScanConditions(hair_mm=8, full_head=True))


@pytest.fixture(scope="module")
def before(scan):
    return register(scan.mesh)


@pytest.fixture(scope="module")
def cheek(scan, template):
    point = scan.ground_truth[template.landmarks[[14, 35, 46]]].mean(axis=0, keepdims=True)
    return MeshQuery(scan.ground_truth, template.triangles).find_closest_points(point).points[0]


def add_noisy_swelling(mesh, center, height_mm):
    """Return the swollen mesh with 0.25 mm of noise, and the swelling's signed volume in mL."""
    after = add_swelling(mesh, center, height_mm)
    displacements = (after.vertices - mesh.vertices)[mesh.triangles].mean(axis=1)
    volume_ml = (
        abs(np.sum(compute_area_vectors(mesh.vertices, mesh.triangles) * displacements)) / 1000
    )
    noise = np.random.default_rng(1).normal(0, 0.25, mesh.vertices.shape)
    return replace(after, vertices=after.vertices + noise), np.sign(height_mm) * volume_ml


def cut_hole(mesh, center, radius_mm):
    is_outside = np.linalg.norm(mesh.vertices - center, axis=1) > radius_mm
    return extract_submesh(mesh.vertices, mesh.triangles[is_outside[mesh.triangles].all(axis=1)])


@pytest.mark.parametrize("height_mm", [10, -4, 1, -1])
def test_volume_is_accurate_under_noise(scan, before, cheek, height_mm):
    after, expected_ml = add_noisy_swelling(scan.mesh, cheek, height_mm)
    difference = compare_scans(before, register(after))
    assert (difference.status, difference.reason) == ("ok", "")
    assert difference.volume_ml == pytest.approx(expected_ml, rel=0.05, abs=0.06)


def test_independent_rescan_has_near_zero_volume(before):
    rescan = simulate_scan(
        70, quality=replace(QUALITY, step_mm=1.7, noise_mm=0.25), random_pose=True
    )
    difference = compare_scans(before, register(rescan.mesh))
    assert difference.status == "ok"
    assert abs(difference.volume_ml) < 0.15


def test_small_hole_is_interpolated_and_large_hole_needs_review(scan, before, cheek):
    after, expected_ml = add_noisy_swelling(scan.mesh, cheek, 4)
    peak = MeshQuery(after.vertices, after.triangles).find_closest_points(cheek[None]).points[0]
    difference = compare_scans(before, register(cut_hole(after, peak, 3.5)))
    assert difference.status == "ok"
    assert difference.volume_ml == pytest.approx(expected_ml, rel=0.05)
    assert "interpolated" in compare_scans(before, register(cut_hole(after, peak, 12))).reason


def test_different_subjects_need_review(before):
    difference = compare_scans(before, register(simulate_scan(71).mesh))
    assert difference.status == "review"
    assert "one person" in difference.reason


def test_generated_surface_needs_review_and_stays_marked(scan, before):
    generated = replace(scan.mesh, values={"generated": np.ones(len(scan.mesh.vertices))})
    difference = compare_scans(before, register(generated))
    assert difference.reason == "the later surface is a model's output, not a scan"
    assert build_difference_mesh(difference).values["generated"].all()


def test_changed_stable_region_needs_review(before):
    smiling = register(simulate_scan(70, "happiness").mesh)
    reason = compare_scans(before, smiling, "lower face").reason
    assert reason.startswith("the stable region (lower face) fits only to")


def test_asymmetry_measures_unilateral_swelling_with_opposite_signs(template):
    scan = simulate_scan(60)
    cheek_position = template.vertices[template.landmarks[[2, 31]]].mean(axis=0)
    cheek_index = np.linalg.norm(template.vertices - cheek_position, axis=1).argmin()
    before = measure_asymmetry(register(scan.mesh))
    after = measure_asymmetry(register(add_swelling(scan.mesh, scan.ground_truth[cheek_index], 3)))
    assert after.compute_local_mean_mm(cheek_index) - before.compute_local_mean_mm(
        cheek_index
    ) == pytest.approx(3, abs=0.5)
    assert after.compute_local_mean_mm(template.mirror_indices[cheek_index]) == pytest.approx(
        -after.compute_local_mean_mm(cheek_index), abs=0.5
    )


def test_command_writes_volumes_and_mesh(scan, cheek, tmp_path, capsys):
    after, expected_ml = add_noisy_swelling(scan.mesh, cheek, 6)
    write_mesh(tmp_path / "before.ply", scan.mesh)
    write_mesh(tmp_path / "after.ply", replace(after, vertices=after.vertices / 1000))
    argv = ["difference", str(tmp_path / "before.ply"), str(tmp_path / "after.ply")]
    argv += ["--out", str(tmp_path / "out")]
    assert main([*argv, "--stable", "forehead-and-nose"]) == 0
    report = json.loads((tmp_path / "out/difference.json").read_text())
    assert (report["status"], report["reason"]) == ("ok", "")
    assert report["volume_ml"] == pytest.approx(expected_ml, rel=0.05)
    assert sum(report["volume_by_region_ml"].values()) == pytest.approx(report["volume_ml"])
    assert report["volume_by_region_ml"]["cheeks"] > 0.8 * expected_ml
    mesh = read_mesh(tmp_path / "out/difference.ply")
    peak_index = np.nanargmax(mesh.values["change_mm"])
    assert mesh.values["change_mm"][peak_index] == pytest.approx(6, abs=0.3)
    assert np.linalg.norm(mesh.vertices[peak_index] - cheek) < 5
    assert main(argv) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert main([*argv, "--overwrite", "--stable", "ears"]) == 1
    assert "no stable region 'ears'" in capsys.readouterr().err


@pytest.fixture(scope="module")
def swollen(scan, cheek):
    """The registration of a 6 mm swelling under noise, and its volume in mL."""
    mesh, volume_ml = add_noisy_swelling(scan.mesh, cheek, 6)
    return register(mesh), volume_ml


@pytest.fixture(scope="module")
def swelling_difference(before, swollen):
    return compare_scans(before, swollen[0])


def find_disc_indices(scan, center, radius_mm):
    distances_mm = np.linalg.norm(scan.ground_truth - center, axis=1)
    return tuple(np.flatnonzero(distances_mm < radius_mm).tolist())


def test_painted_region_has_known_volume_area_and_height(scan, cheek, swollen, swelling_difference):
    mask = create_painted_mask(find_disc_indices(scan, cheek, 36), swollen[0].template)
    regions = measure_regions(swelling_difference, {"swelling": mask, "empty": mask & False})
    areas = compute_vertex_areas(scan.mesh.vertices, scan.mesh.triangles)
    later_areas = compute_vertex_areas(
        add_swelling(scan.mesh, cheek, 6).vertices, scan.mesh.triangles
    )
    is_in_disc = np.linalg.norm(scan.mesh.vertices - cheek, axis=1) < 36
    region = regions["swelling"]
    assert region.volume_ml == pytest.approx(swollen[1], rel=0.03)
    assert region.unfiltered_volume_ml == pytest.approx(swollen[1], rel=0.03)
    assert region.peak_change_mm == pytest.approx(6, abs=0.2)
    assert region.area_mm2 == pytest.approx(areas[is_in_disc].sum(), rel=0.02)
    assert region.area_change_mm2 == pytest.approx((later_areas - areas).sum(), rel=0.06)
    # A Gaussian of height h exceeds t on a disc of area 2 pi sigma² ln(h / t).
    expected_mm2 = 2 * np.pi * SWELLING_WIDTH_MM**2 * np.log(6 / 0.5)
    assert region.changed_area_mm2 == pytest.approx(expected_mm2, rel=0.06)
    assert regions["left cheek"].volume_ml > 0.8 * swollen[1]
    assert abs(regions["right cheek"].volume_ml) < 0.02
    assert regions["right cheek"].changed_area_mm2 == 0
    assert (regions["empty"].volume_ml, regions["empty"].area_mm2) == (None, None)


def test_unscanned_part_of_painted_region_has_no_area(scan, cheek, swelling_difference):
    template = swelling_difference.registration.template
    mask = create_painted_mask(find_disc_indices(scan, cheek, 30), template)
    is_upper_half = scan.ground_truth[:, 1] > cheek[1]
    difference = replace(swelling_difference, compared_mask=is_upper_half)
    region = measure_region(difference, "swelling", mask)
    assert region.area_mm2 == pytest.approx(difference.areas_mm2[mask & is_upper_half].sum())
    assert region.coverage == pytest.approx(0.5, abs=0.06)
    assert "of the region swelling is in both scans" in region.reason


def test_profiles_differ_by_swelling_height_only_at_the_swelling(swelling_difference, swollen):
    comparison = create_comparison(["a", "b"], swelling_difference, ComparisonSettings())
    midline, vertical, horizontal = comparison.profiles
    gaps_mm = {}
    for profile in comparison.profiles:
        before, after = (np.concatenate(split_strokes(p)) for p in (profile.before, profile.after))
        assert np.abs((after - profile.origin) @ np.cross(*profile.axes)).max() < 1e-6
        gaps_mm[profile] = KDTree(before).query(after)[0]
    assert np.median(gaps_mm[midline]) < 0.5
    assert gaps_mm[vertical].max() == pytest.approx(6, abs=0.7)
    assert gaps_mm[horizontal].max() == pytest.approx(6, abs=0.7)
    assert np.nanmax(vertical.project_points(vertical.after)[:, 0]) > 5.5
    landmarks = swelling_difference.registration.landmarks
    nose_distances_mm = np.linalg.norm(midline.before - landmarks[30], axis=1)
    assert np.nanmin(nose_distances_mm) < 2


def test_painted_stable_region_is_used_and_checked(scan, before, swollen, cheek, template):
    forehead = scan.ground_truth[template.landmarks[27]] + [0, 35, 0]
    small = compare_scans(before, swollen[0], "painted", find_disc_indices(scan, forehead, 25))
    assert "too small or too flat" in small.reason
    changed = compare_scans(before, swollen[0], "painted", find_disc_indices(scan, cheek, 30))
    assert changed.status == "review"
    with pytest.raises(StudioError, match="painted stable region is empty"):
        compare_scans(before, swollen[0], "painted")


def test_painted_region_maps_to_custom_template_through_its_guide(template):
    custom = replace(
        template,
        vertices=template.vertices[::-1],
        triangles=len(template.vertices) - 1 - template.triangles,
        guide=template.vertices,
    )
    indices = tuple(np.flatnonzero(template.vertices[:, 0] > 40))
    assert np.array_equal(create_painted_mask(indices, custom), custom.vertices[:, 0] > 40)
    with pytest.raises(StudioError, match="no guide"):
        create_painted_mask(indices, replace(custom, guide=None))


def test_series_is_sorted_by_time_and_exported(scan, before, swollen, cheek, template, tmp_path):
    nasion = scan.ground_truth[template.landmarks[27]]
    regions = PaintedRegions(
        find_disc_indices(scan, nasion, 35), {"=$\\frac$": find_disc_indices(scan, cheek, 36)}
    )
    write_painted_regions(tmp_path / "regions.json", regions)
    comparison = facestudio.compare_visits(
        [before, before, swollen[0]],
        times=[date(2026, 3, 1), "2026-04-12", "2026-03-03"],
        stable="painted",
        regions=tmp_path / "regions.json",
        scale_mm=2.5,
    )
    assert (comparison.difference.status, comparison.color_scale_mm) == ("ok", 2.5)
    assert np.flatnonzero(comparison.difference.stable_mask).tolist() == [
        index for index in regions.stable if before.scanned[index] and swollen[0].scanned[index]
    ]
    facestudio.save_comparison(comparison, tmp_path / "out")
    with (tmp_path / "out/visits.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["region"] == "'=$\\frac$"]
    assert [float(row["time_days"]) for row in rows] == [0, 2, 42]
    assert [row["status"] for row in rows] == ["baseline", "ok", "ok"]
    volumes_ml = [float(row["volume_ml"]) for row in rows]
    assert volumes_ml == pytest.approx([0, swollen[1], 0], rel=0.03, abs=0.01)
    assert "Days since 2026-03-01" in (tmp_path / "out/visits.svg").read_text()
    changes_mm = read_mesh(tmp_path / "out/visit_1.ply").values["change_mm"]
    assert np.nanmax(changes_mm) == pytest.approx(6, abs=0.3)


@pytest.mark.parametrize(
    ("flags", "file_content", "expected_message"),
    [
        (["--times", "0"], None, "1 times for 2 scans"),
        (["--scale", "nan"], None, "colour scale is nan"),
        (["--region", "ear"], None, "no region 'ear'"),
        (["--stable", "painted"], None, "painted stable region is empty"),
        ([], {"status": "ok"}, "not a file of painted regions"),
        ([], {"format_version": 1, "stable": [-1], "regions": {}}, "damaged"),
        ([], {"format_version": 1, "stable": [], "regions": {"Nose": [1]}}, "cannot be called"),
        ([], {"format_version": 2, "stable": [], "regions": {}}, "newer Face Studio"),
    ],
)
def test_invalid_options_fail_before_scans_are_read(
    flags, file_content, expected_message, tmp_path, capsys
):
    if file_content:
        (tmp_path / "regions.json").write_text(json.dumps(file_content))
        flags = ["--regions", str(tmp_path / "regions.json")]
    assert main(["difference", "a.ply", "b.ply", "--out", str(tmp_path / "out"), *flags]) == 1
    assert expected_message in capsys.readouterr().err

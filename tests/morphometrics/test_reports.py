import base64
import io
import re
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

from core.editing.comparison_settings import ComparisonSettings, PaintedRegions
from core.morphometrics.anthropometry.measure_face import measure_face, move_landmarks
from core.morphometrics.anthropometry.reference import ZScore
from core.morphometrics.difference.comparison import create_comparison
from core.morphometrics.difference.surface_difference import compare_scans
from core.morphometrics.reports.comparison import create_comparison_report
from core.morphometrics.reports.group import create_group_report
from core.morphometrics.reports.scan import create_scan_report
from core.morphometrics.statistics.analysis import analyze_sample
from core.morphometrics.statistics.config import AnalysisConfig
from core.morphometrics.statistics.dataset_sample import load_dataset_sample
from core.progress import finish
from core.registration.register import register
from core.registration.units import Unit
from core.reporting.document import ReportTable
from tests.support.report_files import extract_report_texts, find_section
from tests.support.scan_factories import add_swelling, simulate_scan


@pytest.fixture(scope="module")
def scan():
    return simulate_scan(102, mm_per_unit=1000, random_pose=True).mesh


@pytest.fixture(scope="module")
def registration(scan):
    return register(scan)


@pytest.fixture(scope="module")
def face(registration):
    return measure_face(registration)


def decode_pixels(image):
    content = base64.b64decode(re.search(r'base64,([^"]+)"', image.svg)[1])
    return np.asarray(PIL.Image.open(io.BytesIO(content))).astype(int)


def find_red_columns(image):
    """Return the x of each strongly red pixel, as a fraction of the width."""
    pixels = decode_pixels(image)
    return np.nonzero(pixels[..., 0] - pixels[..., 2] > 70)[1] / pixels.shape[1]


def get_measurement_rows(report):
    blocks = find_section(report, "Measurements").blocks
    tables = [block for block in blocks if isinstance(block, ReportTable)]
    return {row[2].text: row for table in tables for row in table.rows}


def test_scan_report_has_every_value_and_picture(scan, registration, face):
    face = move_landmarks(face, {"gn": np.full(3, np.nan)})
    z_scores = {"en_en_mm": ZScore(2.46, 28.1, 1.7), "al_al_mm": ZScore(-0.3, 33, 2)}
    report = create_scan_report(
        "Борис.obj", registration, face, scan, z_scores=z_scores, reference_name="controls.csv"
    )
    rows = get_measurement_rows(report)
    for measurement in face.measurements:
        row = rows[measurement.definition.label]
        assert row[3].text == (measurement.format_value() or "\N{EN DASH}")
        assert (row[0].image is None) == (measurement.value is None)
    assert rows["n-gn"][0].image is None
    assert [label for label, row in rows.items() if row[5].is_highlighted] == ["en-en"]
    for text in extract_report_texts(report):
        for expected in ("Борис.obj", "controls.csv", "28.1 ± 1.7", "+2.5", "Submental"):
            assert expected in text
        assert f"{face.values['en_en_mm']:.1f} mm" in text


def test_views_of_posed_scan_match_registered_face(scan, registration, face):
    """The scan is rotated and in metres. Without it, the report draws the registered face."""
    actual, expected = (
        decode_pixels(
            create_scan_report("a", registration, face, mesh).sections[0].blocks[0].images[1]
        )
        for mesh in (scan, None)
    )
    inner_face = np.s_[130:250, 100:200]
    correlation = np.corrcoef(
        actual[inner_face][..., 0].ravel(), expected[inner_face][..., 0].ravel()
    )
    assert correlation[0, 1] > 0.8


def test_unknown_unit_gives_no_lengths(registration):
    registration = replace(registration, unit=Unit("unknown", registration.unit.mm))
    report = create_scan_report("a", registration, measure_face(registration))
    pdf_text, _ = extract_report_texts(report)
    assert "°" in pdf_text
    assert not re.search(r"\d mm", pdf_text)


def test_comparison_report_shows_swelling_on_its_side(scan, registration):
    cheek = registration.landmarks[[14, 35, 46]].mean(axis=0)
    index = np.linalg.norm((registration.vertices - cheek)[:, :2], axis=1).argmin()
    cheek = registration.vertices[index]
    before = replace(scan, vertices=registration.to_scan.invert()(scan.vertices))
    difference = compare_scans(registration, register(add_swelling(before, cheek, 3)))
    painted = np.flatnonzero(np.linalg.norm(registration.vertices - cheek, axis=1) < 30)
    settings = ComparisonSettings(
        color_scale_mm=3, painted=PaintedRegions(measured={"<cheek>": tuple(painted.tolist())})
    )
    report = create_comparison_report(create_comparison(["a.ply", "b.ply"], difference, settings))
    columns = find_red_columns(find_section(report, "Change").blocks[1].images[1])
    assert columns.min() > 0.5
    for text in extract_report_texts(report):
        for expected in ("a.ply", "b.ply", "<cheek>", "±3 mm", f"+{difference.volume_ml:.2f} mL"):
            assert expected in text


def test_group_report_maps_only_significant_vertices(dataset):
    config = AnalysisConfig("label", permutation_count=19)
    analysis = finish(analyze_sample(finish(load_dataset_sample(dataset, config)), config))
    is_right = analysis.sample.mean_shape[:, 0] < -20
    analysis = replace(analysis, p_corrected=np.where(is_right, 0.01, 0.06))
    report = create_group_report(analysis, "study")
    assert find_red_columns(find_section(report, "Significance").blocks[0].images[1]).max() < 0.5
    for text in extract_report_texts(report):
        for expected in ("study", "Simulated", "Paired", f"{is_right.sum():,}", "PC1"):
            assert expected in text
        assert all(name in text for name in analysis.sample.names)

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from core.datasets.dataset import Dataset, Entry, PreprocessingConfig, store_shape
from core.errors import StudioError
from core.morphometrics.anthropometry.dataset_reference import DatasetReference
from core.morphometrics.anthropometry.demographics import Demographics, read_demographics
from core.morphometrics.anthropometry.face_surface import FaceSurface
from core.morphometrics.anthropometry.measure_face import measure_surface
from core.morphometrics.anthropometry.reference import (
    compute_z_score_map,
    compute_z_scores,
    describe_adjustment,
    load_reference,
)
from core.progress import finish
from core.registration.units import Unit

SCALES = np.array([0.95, 0.97, 1.0, 1.01, 1.03, 1.04])


def create_face(**values):
    return SimpleNamespace(values=values)


def load_table(tmp_path, text):
    path = tmp_path / "norms.csv"
    path.write_text(text)
    return finish(load_reference(path))


def test_table_rows_are_selected_by_sex_and_age(tmp_path):
    reference = load_table(
        tmp_path,
        "measurement,mean,sd,sex,Age Min,max-age\nen_en_mm,30,2,F,6,7\nen-en,32,4,female,18,\n"
        "Intercanthal width,34,1,m,18,\nal_al_mm,35,2.5,,,\nch_ch_mm,50,3,,,\n",
    )
    face = create_face(en_en_mm=36, al_al_mm=30, ch_ch_mm=None, n_sn_mm=50)
    for demographics, expected in [
        (Demographics(7.9, "f"), {"en_en_mm": 3}),
        (Demographics(40, "f"), {"en_en_mm": 1}),
        (Demographics(40, "m"), {"en_en_mm": 2}),
        (Demographics(12, "f"), {}),
        (Demographics(), {}),
    ]:
        scores = compute_z_scores(reference, face, demographics)
        assert {column: score.z for column, score in scores.items()} == expected | {"al_al_mm": -2}
        assert ("no row matches" in describe_adjustment(reference, demographics)) == (not expected)


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ("zy_zy_mm,130,5,", "line 2 has the unknown measurement 'zy_zy_mm'"),
        ("en_en_mm,30,0,", "expected a number and a positive number"),
        ("en_en_mm,thirty,2,", "the mean on line 2 is 'thirty'"),
        ("en_en_mm,30,2,1", "the sex on line 2 is '1'"),
        ("en_en_mm,30,2,f\nen-en,31,2,f", "two rows of en_en_mm"),
    ],
)
def test_invalid_table_names_the_cause(tmp_path, rows, expected_message):
    with pytest.raises(StudioError, match=expected_message):
        load_table(tmp_path, f"measurement,mean,sd,sex\n{rows}\n")


def test_unrecognized_age_column_is_not_ignored(tmp_path):
    with pytest.raises(StudioError, match="column 'age_group'"):
        load_table(tmp_path, "measurement,mean,sd,Age group\nen_en_mm,30,2,6-7\n")


def test_regression_follows_growth_and_sex_and_does_not_extrapolate(rng):
    ages = rng.uniform(3, 60, 1200)
    is_male = rng.integers(2, size=1200).astype(float)
    values = 25 + 0.6 * np.minimum(ages, 18) + 2 * is_male + rng.normal(0, 1.5, 1200)
    values[::10] = np.nan
    reference = DatasetReference("norms", ["en_en_mm"], values[:, None], None, ages, is_male)
    for age, sex, expected in [(6, "f", 28.6), (45, "f", 35.8), (45, "m", 37.8)]:
        norm = reference.find_norms(Demographics(age, sex))["en_en_mm"]
        assert (norm.mean, norm.sd) == pytest.approx((expected, 1.5), abs=0.35)
    assert reference.find_norms(Demographics())["en_en_mm"].sd == pytest.approx(
        np.nanstd(values, ddof=1)
    )
    assert "Not adjusted for age" in describe_adjustment(reference, Demographics(sex="f"))
    assert not reference.find_norms(Demographics(75, "f"))
    assert "outside its range" in describe_adjustment(reference, Demographics(75, "f"))
    assert not replace(reference, is_male=np.ones(1200)).find_norms(Demographics(30, "f"))


@pytest.fixture
def dataset(tmp_path, template):
    """Scaled templates: one per subject, a repeat, and two outliers that must be left out."""
    entries = [Entry(f"s{index}", key=f"s{index}", status="ok") for index in range(len(SCALES))]
    entries += [
        Entry("s0", key="repeat", status="ok"),
        Entry("s1", "happiness", key="smile", status="ok"),
        Entry("s9", key="doubtful", status="review"),
    ]
    (tmp_path / "faces").mkdir()
    template.save(tmp_path / "template.npz")
    for entry, scale in zip(entries, [*SCALES, SCALES[0], 1.3, 1.3], strict=True):
        store_shape(tmp_path, entry.key, scale * template.vertices, template.vertices[:, 1] < 70)
    attributes = {
        f"s{index}": {"age": 20.0 + index, "gender: female to male": index % 2}
        for index in range(6)
    }
    split = {entry.subject: "train" for entry in entries}
    dataset = Dataset(tmp_path, "id", entries, split, PreprocessingConfig("scans"), attributes)
    dataset.save_manifest()
    return dataset


def test_dataset_counts_each_subject_once_and_gives_a_map(dataset, template):
    reference = finish(load_reference(dataset.directory))
    assert reference.covariates == ("age", "sex")
    assert reference.is_male.tolist() == [0, 1] * 3
    assert "6 subjects, without 1 scan" in reference.description
    assert "fewer than 30 subjects" in describe_adjustment(reference, Demographics())
    scanned = template.vertices[:, 1] > -80
    vertices = 1.1 * template.vertices + [5, -9, 20]
    expected_z = (1.1 - SCALES.mean()) / SCALES.std(ddof=1)
    face = measure_surface(FaceSurface(vertices, scanned))
    scores = compute_z_scores(reference, face, Demographics())
    assert scores["ex_ex_mm"].z == pytest.approx(expected_z, abs=1e-3)
    assert "n_gn_mm" not in scores
    registration = SimpleNamespace(
        template=template, vertices=vertices, scanned=scanned, unit=Unit("mm", 1)
    )
    z_map = compute_z_score_map(reference, registration, Demographics())
    assert np.isnan(z_map[~scanned | (template.vertices[:, 1] >= 70)]).all()
    assert np.nanmedian(z_map) == pytest.approx(expected_z, abs=1e-2)


def test_synthetic_and_small_datasets_are_refused(dataset):
    for overrides, expected_message in [
        ({"preprocessing": None}, "is synthetic"),
        ({"entries": dataset.entries[:3]}, "has 3 subjects"),
    ]:
        replace(dataset, **overrides).save_manifest()
        with pytest.raises(StudioError, match=expected_message):
            finish(load_reference(dataset.directory))


def test_demographics_are_matched_by_the_end_of_the_path(tmp_path):
    table_path = tmp_path / "people.csv"
    table_path.write_text("Path;Age (years);Gender\na\\scan.ply;7,5;F\nb/scan.ply;NA;male\n")
    scan_paths = [tmp_path / "b/scan.ply", tmp_path / "a/scan.ply"]
    expected = [Demographics(None, "m"), Demographics(7.5, "f")]
    assert read_demographics(table_path, scan_paths) == expected
    with pytest.raises(StudioError, match="no row whose path"):
        read_demographics(table_path, [tmp_path / "c/scan.ply"])

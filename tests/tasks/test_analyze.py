import csv
import json
from dataclasses import replace

import numpy as np
import pytest

import facestudio
from app.cli.main import main, parse_arguments
from core.datasets.columns import load_columns
from core.datasets.dataset import PreprocessingConfig
from core.errors import StudioError
from core.io.meshes import read_mesh
from core.io.tps import read_tps
from core.morphometrics.statistics.config import AnalysisConfig
from core.morphometrics.statistics.dataset_sample import load_dataset_sample
from core.morphometrics.statistics.landmark_sample import load_landmark_sample
from core.progress import finish


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def load_sample(dataset, **options):
    return finish(load_dataset_sample(dataset, AnalysisConfig(**options)))


@pytest.fixture(scope="module")
def results(dataset, tmp_path_factory):
    """The outputs for three groups, one of which is named like a formula and a path."""
    directory = tmp_path_factory.mktemp("analysis")
    groups = ["Control", "case", "=a/../b"]
    rows = [f"{subject},{groups[index % 3]}\n" for index, subject in enumerate(dataset.split)]
    (directory / "groups.csv").write_text("Subject,Group\n" + "".join(rows))
    argv = ["analyze", dataset.directory, "--by", "Group", "--covariate", "age_years", "female"]
    argv += ["--table", directory / "groups.csv", "--permutations", 99, "--out", directory / "out"]
    assert main(list(map(str, argv))) == 0
    return directory / "out"


def test_command_writes_statistics_effect_means_and_report(results, template):
    summary = json.loads((results / "statistics.json").read_text())
    assert summary["group_counts"] == {"control": 8, "=a/../b": 8, "case": 8}
    assert summary["degrees_of_freedom"] == [2, 19]
    assert summary["notes"] == ["Left out: 24 scans whose label is not neutral."]
    effect = read_mesh(results / "effect.ply")
    np.testing.assert_array_equal(effect.triangles, template.triangles)
    assert effect.values["p_corrected"].min() == pytest.approx(summary["min_p_corrected"])
    np.testing.assert_array_equal(
        effect.values["effect_mm"],
        effect.values[f"effect_{summary['effects'].index(summary['effect']) + 1}_mm"],
    )
    means = [read_mesh(path) for path in results.glob("mean_*.ply")]
    assert len(means) == 3
    assert all(mean.values["generated"].all() for mean in means)
    average = np.mean([mean.vertices for mean in means], axis=0)
    np.testing.assert_allclose(average, effect.vertices, atol=1e-3)
    assert (results / "report.pdf").read_bytes().startswith(b"%PDF")


def test_exported_tps_and_csv_agree_and_can_be_analyzed_again(results, tmp_path):
    specimens = read_tps(results / "coordinates.tps")
    rows = read_csv(results / "coordinates.csv")
    assert [row["id"] for row in rows] == [specimen.id for specimen in specimens]
    assert float(rows[3]["z68"]) == specimens[3].points[67, 2]
    assert "'=a/../b" in {row["group"] for row in read_csv(results / "scans.csv")}
    (tmp_path / "mean_old.ply").write_text("the user's")
    analysis = facestudio.analyze(
        results / "coordinates.tps",
        tmp_path,
        by="centroid_size",
        table=results / "scans.csv",
        only={"group": ["control", "case"]},
        overwrite=True,
    )
    assert analysis.subject_count == 16
    assert analysis.p_value <= 0.05
    assert len(read_csv(tmp_path / "effect.csv")) == 68
    assert (tmp_path / "mean_old.ply").exists()


def test_mistyped_column_fails_before_scans_are_registered(tmp_path):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans" / "study.csv").write_text("path,subject,group\na.ply,a,case\n")
    with pytest.raises(StudioError, match=r"no column 'gruop'; expected one of .*group"):
        facestudio.analyze(tmp_path / "scans", tmp_path / "out", by="gruop")
    assert [path.name for path in tmp_path.iterdir()] == ["scans"]


def test_filter_needs_column_and_value(capsys):
    with pytest.raises(SystemExit):
        parse_arguments(["analyze", "set", "--by", "a", "--out", "out", "--only", "sex"])
    assert "COLUMN=VALUE" in capsys.readouterr().err


def test_expressions_and_low_quality_duplicates_are_used_only_on_request(noisy_dataset):
    subjects = list(noisy_dataset.split)[:3]
    entries = [entry for entry in noisy_dataset.entries if entry.subject in subjects]
    small = replace(noisy_dataset, entries=entries)

    def get_kinds(**options):
        return {(entry.label, entry.quality) for entry in load_sample(small, **options).entries}

    assert get_kinds() == {("neutral", "hi")}
    assert get_kinds(by="label") == {("neutral", "hi"), ("happiness", "hi")}
    assert get_kinds(filters=(("Label", "Happiness"), ("quality", "lo"))) == {("happiness", "lo")}


def test_unknown_unit_excluded_and_doubtful_scans_are_reported(dataset):
    entries = [entry for entry in dataset.entries if entry.label == "neutral"][:6]
    for index, changes in enumerate(
        [{"unit": "unknown"}, {"status": "review"}, {"excluded": True}]
    ):
        entries[index] = replace(entries[index], **changes)
    changed = replace(dataset, entries=entries)
    with_size = load_sample(changed)
    assert with_size.entries == [entries[1], *entries[3:]]
    assert entries[1].name in with_size.review_reasons[0]
    assert len(with_size.notes) == 2
    sizes = load_sample(changed, remove_size=True).centroid_sizes
    assert np.isnan(sizes).tolist() == [True, False, False, False, False]
    unknown = replace(dataset, entries=[replace(entry, unit="unknown") for entry in entries])
    with pytest.raises(StudioError, match="unit of every scan is unknown"):
        load_sample(unknown)


def test_columns_come_from_table_per_scan_or_else_from_attributes(dataset, tmp_path):
    entries = [replace(dataset.entries[0], file=f"a/{number}.ply") for number in range(3)]
    subject = entries[0].subject
    table = tmp_path / "study.csv"
    table.write_text(
        "path;subject;Visit;Age (years)\n"
        f"a\\0.ply;{subject};T10;7,5\n{tmp_path / 'a/1.ply'};{subject};T2;NA\n"
    )
    prepared = replace(
        dataset,
        entries=entries,
        preprocessing=PreprocessingConfig(str(tmp_path), table=str(table)),
        attributes={subject: {"sex: f to m": 1.0}},
    )
    columns = load_columns(prepared)
    assert columns["visit"].categories == ["t2", "t10"]
    assert columns["age"].values == (7.5, None, None)
    table.unlink()
    assert load_columns(prepared)["sex"].values == ("m", "m", "m")


def test_table_with_paths_and_subjects_merges_repeated_scans(dataset, tmp_path):
    entries = [entry for entry in dataset.entries if entry.label == "neutral"][:3]
    table = tmp_path / "study.csv"
    table.write_text(f"path,subject\n{entries[0].name},Ann\n{entries[1].name},ANN\n")
    sample = finish(load_dataset_sample(replace(dataset, entries=entries), AnalysisConfig(), table))
    assert sample.subjects == ["ann", "ann", entries[2].subject]


def test_planar_landmarks_are_scaled_and_never_mirrored(tmp_path):
    records = [
        f"LM=3\n0 0\n{4 * factor} 0\n0 {3 * factor}\nID={factor}\nSCALE={1 / factor}\n"
        for factor in (1, 2, 4)
    ]
    path = tmp_path / "triangles.tps"
    path.write_text("".join(records))
    sample = finish(load_landmark_sample(path, AnalysisConfig()))
    np.testing.assert_allclose(sample.centroid_sizes, np.sqrt(50 / 3))
    path.write_text("".join(records) + "LM=3\n0 0\n-4 0\n0 3\nID=flipped\nSCALE=1\n")
    with pytest.raises(StudioError, match="flipped is a mirror image"):
        finish(load_landmark_sample(path, AnalysisConfig()))

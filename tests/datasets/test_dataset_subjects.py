"""Subject-disjoint splits, subject removal, and the scans that `prepare` excludes."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from app.cli.main import main
from core.datasets.dataset import (
    Dataset,
    Entry,
    PreprocessingConfig,
    get_shape_path,
    open_dataset,
    update_manifest,
)
from core.datasets.same_person import ScanDescriptors, calibrate_threshold, group_subjects
from core.datasets.split import compute_digest
from core.errors import StudioError
from core.evaluation.config import EvaluationConfig
from core.evaluation.data_leakage import check_test_leakage
from core.io.meshes import write_mesh
from core.mesh.mesh import Mesh
from core.mesh.normals import normalize_vectors
from core.models.bundle import read_model
from core.parallel import pool
from core.progress import finish
from core.registration import preregistered_meshes
from core.tasks import prepare
from core.tasks.evaluate import evaluate_methods
from core.tasks.prepare import PrepareOptions, prepare_dataset
from core.tasks.train import train_model, train_on_scans
from core.template.template import get_built_in_template
from tests.support.scan_factories import simulate_scan
from tests.template.test_identity import create_face


@pytest.fixture(autouse=True)
def use_one_process(monkeypatch):
    monkeypatch.setattr(pool, "ITEMS_PER_PROCESS", 1000)


@pytest.fixture
def source_directory(tmp_path):
    return tmp_path / "scans"


@pytest.fixture
def update_dataset(source_directory, tmp_path):
    """A function that prepares the registered meshes in `source_directory`."""

    def run_prepare(name="set", **options):
        return finish(
            prepare_dataset(
                source_directory, tmp_path / name, PrepareOptions(registered=True, **options)
            )
        )

    return run_prepare


def write_face(path, seed, label="neutral", **values):
    vertices = create_face(seed, label)
    columns = {name: np.full(len(vertices), value, np.float32) for name, value in values.items()}
    write_mesh(path, Mesh(vertices, get_built_in_template().triangles, values=columns))


def write_subjects(directory, subject_count):
    for seed in range(subject_count):
        write_face(directory / f"p{seed}.ply", seed)


def get_seed(entry):
    return int(entry.subject[1:])


def test_new_split_groups_aliases_of_one_subject(source_directory, update_dataset):
    write_subjects(source_directory, 8)
    for seed in range(8):
        write_face(source_directory / f"q{seed}.ply", seed, "happiness")
    split = update_dataset().split
    assert all(split[f"p{seed}"] == split[f"q{seed}"] for seed in range(8))
    assert sorted(split.values()).count("test") == 2


def test_added_alias_inherits_split_and_existing_split_is_unchanged(
    source_directory, update_dataset
):
    write_subjects(source_directory, 7)
    before = update_dataset()
    seeds = [
        get_seed(before.get_split_entries(split_name)[0])
        for split_name in ("train", "test", "validation")
    ]
    for seed in seeds:
        write_face(source_directory / f"q{seed}.ply", seed, "surprise")
    after = update_dataset()
    assert after.split == before.split | {f"q{seed}": before.split[f"p{seed}"] for seed in seeds}
    assert after.is_split_compatible(before.split_hash)


def test_evaluate_excludes_and_reports_leaked_training_subject(
    source_directory, update_dataset, tmp_path, capsys
):
    write_subjects(source_directory, 12)
    dataset = update_dataset()
    leaked_entry, held_out_entry = dataset.get_split_entries("test")
    training_entry = dataset.get_split_entries("train")[0]
    run_directory = tmp_path / "run"
    finish(train_model(dataset.directory, run_directory, {"method": "pca", "latent": 3}))
    write_face(source_directory / leaked_entry.file, get_seed(training_entry), "happiness")
    assert update_dataset().split == dataset.split
    # A dataset from an earlier version stores no descriptors.
    get_shape_path(dataset.directory, leaked_entry.key, ".identity.npy").unlink()
    arguments = [
        dataset.directory,
        "--model",
        run_directory,
        "--samples",
        0,
        "--out",
        tmp_path / "out",
    ]
    assert main(["evaluate", *map(str, arguments)]) == 0
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())["run"]
    assert metrics["faces"] == 1
    assert [(match["scan"], match["matches"]) for match in metrics["left_out"]] == [
        (leaked_entry.file, training_entry.file)
    ]
    for text in (capsys.readouterr().out, (tmp_path / "out/report.html").read_text()):
        assert f"{leaked_entry.file} (matches {training_entry.file}" in text

    write_face(source_directory / held_out_entry.file, get_seed(training_entry), "surprise")
    with pytest.raises(StudioError, match="Every test face"):
        finish(
            evaluate_methods(
                EvaluationConfig(update_dataset().directory, (run_directory,), sample_count=0)
            )
        )

    other_dataset = update_dataset("other", pattern="p{subject}")
    alias = training_entry.subject[1:]
    other_dataset = update_manifest(
        other_dataset.directory,
        lambda manifest: replace(manifest, split=manifest.split | {alias: "test"}),
    )
    assert (
        check_test_leakage(read_model(run_directory).sources, run_directory, other_dataset)
        == "seen"
    )


def create_descriptors(vectors):
    entries = [Entry(f"s{index:04d}", key=str(index)) for index in range(len(vectors))]
    return ScanDescriptors(entries, normalize_vectors(np.array(vectors)))


def test_false_matches_are_rare_in_large_biased_cohort(rng):
    vectors = rng.normal(size=(3000, 40)) + 0.5
    vectors[1] = vectors[0] + rng.normal(0, 0.3, 40)
    descriptors = create_descriptors(vectors)
    groups = group_subjects(descriptors)
    assert calibrate_threshold(descriptors) > 0.7
    assert ["s0000", "s0001"] in groups
    assert sum(map(len, groups)) <= 10


def test_matches_do_not_chain_into_one_group():
    # Only neighbours match, with a cosine of 2/3.
    vectors = [np.roll([1.0] * 3 + [0.0] * 60, shift) for shift in range(60)]
    assert 2 <= max(map(len, group_subjects(create_descriptors(vectors)))) <= 4


def test_removed_subject_is_deleted_and_regains_its_split_when_restored(
    source_directory, update_dataset, tmp_path
):
    write_subjects(source_directory, 7)
    table_path = tmp_path / "t.csv"
    table_path.write_text(
        "path,subject,age\n" + "".join(f"p{index}.ply,p{index},{index}\n" for index in range(7))
    )
    before = update_dataset(table=table_path)
    (entry,) = before.get_split_entries("test")
    get_shape_path(before.directory, entry.key, ".points.npy").touch()
    landmarks = {"30": [1.0, 2.0, 3.0]}
    update_manifest(
        before.directory,
        lambda manifest: replace(
            manifest, entries=[replace(entry, landmarks=landmarks) for entry in manifest.entries]
        ),
    )
    (source_directory / entry.file).rename(tmp_path / entry.file)
    after = update_dataset()
    assert not list(after.directory.glob(f"faces/{entry.key}*"))
    assert [entry.key for entry in after.entries if not entry.landmarks] == [entry.key]
    assert after.attributes.keys() == before.attributes.keys() - {entry.subject}
    (tmp_path / entry.file).rename(source_directory / entry.file)
    assert [entry.key for entry in update_dataset().get_split_entries("test")] == [entry.key]


def test_missing_source_and_narrower_pattern_delete_nothing(
    source_directory, update_dataset, tmp_path
):
    write_subjects(source_directory, 2)
    directory = update_dataset().directory
    expected = sorted(directory.glob("faces/*"))
    source_directory.rename(tmp_path / "unmounted")
    for create_mount_point in (lambda: None, source_directory.mkdir):
        create_mount_point()
        with pytest.raises(StudioError):
            update_dataset()
        assert finish(prepare.process_pending_scans(directory)).format_unusable_counts() == ""
    source_directory.rmdir()
    (tmp_path / "unmounted").rename(source_directory)
    assert update_dataset(pattern="{subject}1").warnings == [
        "p0.ply is left out: it does not fit the pattern."
    ]
    assert sorted(directory.glob("faces/*")) == expected


def test_source_removed_during_update_keeps_arrays(source_directory, update_dataset, tmp_path):
    write_subjects(source_directory, 3)
    directory = update_dataset().directory
    steps = prepare_dataset(source_directory, directory, PrepareOptions(unit="mm"))
    next(step for step in steps if step.message.startswith("Prepared 1"))
    shutil.rmtree(source_directory)
    dataset = finish(steps)
    assert dataset.format_unusable_counts() == "2 waiting"
    assert all(get_shape_path(directory, entry.key).exists() for entry in dataset.entries)


def test_failed_reregistration_deletes_stored_arrays(source_directory, update_dataset):
    write_subjects(source_directory, 2)
    update_dataset()
    (source_directory / "p0.ply").write_text("damaged")
    dataset = update_dataset()
    assert dataset.format_unusable_counts() == "1 failed"
    assert not list(dataset.directory.glob(f"faces/{dataset.entries[0].key}*"))


def test_generated_mesh_is_excluded_from_dataset_and_template(
    source_directory, tmp_path, monkeypatch, capsys
):
    write_face(source_directory / "p0.ply", 0)
    write_face(source_directory / "p1.ply", 1, generated=1)
    mean_meshes = []
    create_template = preregistered_meshes.create_template

    def record_and_create_template(mesh, *args):
        mean_meshes.append(mesh)
        return create_template(mesh, *args)

    monkeypatch.setattr(preregistered_meshes, "create_template", record_and_create_template)
    for name, options in {"raw": [], "registered": ["--registered"]}.items():
        assert (
            main(["prepare", str(source_directory), "--out", str(tmp_path / name), *options]) == 1
        )
        assert "p1.ply is marked as generated" in capsys.readouterr().err
        assert [
            entry.file for entry in open_dataset(tmp_path / name).entries if entry.is_usable
        ] == ["p0.ply"]
    assert mean_meshes[0].vertices == pytest.approx(create_face(0), abs=1e-3)
    steps = train_on_scans(source_directory, tmp_path / "run")
    assert "p1.ply is marked as generated" in next(step.note for step in steps if step.note)


def test_ambiguous_names_write_no_dataset_without_pattern(
    source_directory, update_dataset, tmp_path
):
    write_face(source_directory / "ann_smith.ply", 0)
    write_face(source_directory / "ann_jones.ply", 1)
    with pytest.raises(StudioError, match=r'--pattern "\{subject\}"'):
        update_dataset()
    with pytest.raises(StudioError, match="prepare --method rawscan"):
        finish(train_on_scans(source_directory, tmp_path / "run"))
    assert [path.name for path in tmp_path.iterdir()] == ["scans"]
    assert update_dataset(pattern="{subject}").split.keys() == {"ann_smith", "ann_jones"}


def test_released_dataset_keeps_its_subjects_and_split_when_updated(
    source_directory, update_dataset, tmp_path
):
    subjects = {"P001_T1": "P001_T1", "P001_T2": "P001_T2", "ann_smith": "ann", "ann_jones": "ann"}
    split = {"P001_T1": "test", "P001_T2": "train", "ann": "validation"}
    entries = [
        Entry(subject, key=compute_digest(f"{name}.ply"), file=f"{name}.ply")
        for name, subject in subjects.items()
    ]
    for seed, name in enumerate([*subjects, "P001_T3", "ann_lee"]):
        write_face(source_directory / f"{name}.ply", seed)
    get_built_in_template().save(tmp_path / "set/template.npz")
    preprocessing = PreprocessingConfig(str(source_directory.resolve()), registered=True)
    Dataset(tmp_path / "set", "old", entries, split, preprocessing).save_manifest()
    dataset = update_dataset()
    assert dataset.split == split
    assert [entry.subject for entry in dataset.entries] == [*subjects.values(), "P001_T2", "ann"]
    assert dataset.format_unusable_counts() == ""


def test_renamed_subject_keeps_its_split(source_directory, update_dataset):
    write_subjects(source_directory, 7)
    before = update_dataset()
    after = update_dataset(pattern="p{subject}")
    assert all(after.split[name[1:]] == split_name for name, split_name in before.split.items())


def test_low_quality_scan_pairs_with_its_own_visit(tmp_path):
    entries = [
        Entry("P001", quality=quality, key=file, file=file, status="ok")
        for visit in ("T1", "T2")
        for quality in ("hi", "lo")
        for file in [f"P001_{visit}_{quality}.ply"]
    ]
    assert Dataset(tmp_path, "", entries, {}).get_quality_pairs() == [
        (entries[1], entries[0]),
        (entries[3], entries[2]),
    ]


def test_new_registration_version_invalidates_only_raw_scans(
    source_directory, update_dataset, tmp_path, monkeypatch
):
    write_face(source_directory / "p0.ply", 0)
    write_mesh(tmp_path / "raw/p0.ply", simulate_scan(50).mesh)

    def get_fingerprints():
        raw = finish(prepare_dataset(tmp_path / "raw", tmp_path / "raw_set", PrepareOptions()))
        return raw.entries[0].fingerprint, update_dataset().entries[0].fingerprint

    before = get_fingerprints()
    monkeypatch.setattr(prepare, "REGISTRATION_VERSION", prepare.REGISTRATION_VERSION + 1)
    after = get_fingerprints()
    assert after[0] != before[0]
    assert after[1] == before[1]


def test_registrations_of_two_versions_do_not_mix(tmp_path, monkeypatch):
    for index in range(3):
        write_mesh(tmp_path / f"raw/p{index}.ply", simulate_scan(50 + index).mesh)
    before = finish(prepare_dataset(tmp_path / "raw", tmp_path / "set", PrepareOptions()))
    monkeypatch.setattr(prepare, "REGISTRATION_VERSION", prepare.REGISTRATION_VERSION + 1)
    (tmp_path / "raw/p2.ply").unlink()

    after = finish(prepare.process_pending_scans(before.directory, entry_key=before.entries[0].key))

    for old, new in zip(before.entries[:2], after.entries[:2], strict=True):
        assert new.is_usable
        assert new.fingerprint != old.fingerprint
    assert not after.entries[2].is_usable
    assert "earlier version" in after.entries[2].reason
    assert after.load_shape(after.entries[2])[1].any()

"""A mesh in a format that has no reader is reported, and never skipped."""

from zipfile import ZipFile

import pytest

from app.launch import wait_for_jobs
from core.errors import BadFileError
from core.io.meshes import find_meshes, read_mesh
from core.progress import finish
from core.tasks.batch import ScanBatch
from core.tasks.prepare import PrepareOptions, prepare_dataset
from core.tasks.register import register_scans
from tests.support.gui_driver import drop_files

SUFFIXES = [".fbx", ".USDC", ".3ds", ".dae", ".drc", ".e57", ".3mf", ".ply.gz"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_unsupported_mesh_is_listed_and_rejected_with_conversion_advice(tmp_path, suffix):
    path = tmp_path / f"ann{suffix}"
    path.write_bytes(b"content")
    assert find_meshes([tmp_path]) == [path]
    expected = (
        f"^Cannot read {path.name}: {suffix.lower()} files are not supported; (convert|unpack)"
    )
    with pytest.raises(BadFileError, match=expected):
        read_mesh(path)


def test_copies_and_unrelated_archives_are_not_listed(tmp_path):
    (tmp_path / "cy").mkdir()
    for name in (
        "ann.obj",
        "Ann.fbx",
        "ann.obj.zip",
        "ann.usdz",
        "ann.mtl",
        "bob.fbx",
        "cy/ann.usdz",
        "cy/a.ply",
        "cy.zip",
    ):
        (tmp_path / name).touch()
    for name, member in (("bob.zip", "bob/model.OBJ"), ("photographs.zip", "front.jpg")):
        with ZipFile(tmp_path / name, "w") as archive:
            archive.writestr(member, "")
    relative_paths = [path.relative_to(tmp_path).as_posix() for path in find_meshes([tmp_path])]
    assert relative_paths == ["ann.obj", "bob.zip", "cy/a.ply", "cy/ann.usdz"]


def test_batch_and_dataset_report_an_unsupported_mesh(tmp_path):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/ann.fbx").write_bytes(b"content")
    (outcome,) = finish(register_scans(ScanBatch([tmp_path / "scans"], tmp_path / "results")))
    assert outcome.report["status"] == "failed"
    assert ".fbx files are not supported" in outcome.report["reason"]
    assert (tmp_path / "results/ann.json").exists()
    dataset = finish(prepare_dataset(tmp_path / "scans", tmp_path / "dataset", PrepareOptions()))
    assert [(entry.file, entry.status) for entry in dataset.entries] == [("ann.fbx", "failed")]


def test_window_reports_unsupported_mesh_in_dropped_directory(window, tmp_path):
    (tmp_path / "ann.usdc").write_bytes(b"content")
    drop_files(window, tmp_path)
    wait_for_jobs(window)
    (message,) = window.banner.messages
    assert message.startswith("Cannot read ann.usdc: .usdc files are not supported")

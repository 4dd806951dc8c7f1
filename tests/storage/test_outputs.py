"""`--overwrite` replaces or deletes only what Face Studio wrote, and never an input."""

import json
import os
import shutil
from pathlib import Path

import pytest

from app.cli.main import main
from app.launch import wait_for_jobs
from core.errors import StudioError
from core.evaluation import report
from core.io.meshes import read_mesh, write_mesh
from core.mesh.mesh import is_marked
from core.progress import finish
from core.storage.legacy_outputs import COMPARISON_NAMES
from core.storage.outputs import (
    RECORD_DIRECTORY,
    check_outputs,
    remove_output,
    write_output,
    write_output_bytes,
)
from core.storage.versioned_json import write_json, write_versioned_json
from core.tasks.batch import ScanBatch, plan_jobs
from core.tasks.register import register_scans
from tests.support.gui_driver import click_button, mock_save_dialog
from tests.support.scan_factories import create_sphere


def run_command(command_line):
    return main(command_line.split())


def read_tree():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def write_file(name, content=b"the user's"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)


def set_write_order(paths):
    for index, path in enumerate(paths):
        os.utime(path, (1e9 + index, 1e9 + index))


@pytest.fixture(scope="module")
def registered_directory(scan_files, tmp_path_factory):
    directory = tmp_path_factory.mktemp("registered")
    shutil.copy(next(iter(scan_files)), directory / "a.ply")
    finish(register_scans(ScanBatch([directory / "a.ply"], directory / "results")))
    return directory


@pytest.fixture(autouse=True)
def working_directory(registered_directory, tmp_path, monkeypatch):
    """Holds the scan `a.ply`, and its results `results/a.ply` and `results/a.json`."""
    shutil.copytree(registered_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def assert_rejected(capsys, monkeypatch):
    """Assert that a command fails with `expected` before it reads a mesh or changes a file."""

    def assert_command_fails(command_line, expected):
        original_tree = read_tree()
        with monkeypatch.context() as patch:
            patch.setattr("core.io.meshes.resolve_name", lambda _: pytest.fail("work started"))
            assert run_command(command_line) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert expected in line
        assert read_tree() == original_tree

    return assert_command_fails


@pytest.mark.parametrize(
    ("command_line", "name"),
    [
        ("register a.ply --out out", "a.ply"),
        ("register a.ply --template results/a.ply --out out", "a.json"),
        ("reconstruct a.ply --out out", "a.ply"),
        ("enhance a.ply --out out", "a.json"),
        ("translate a.ply --expression-of a.ply --out out", "a.ply"),
        ("interpolate a.ply a.ply --steps 2 --out out", "step_001.ply"),
        ("generate --count 1 --out out", "codes.json"),
        ("convert a.ply out/b.obj", "b.obj"),
        ("evaluate dataset --out out", "generation.csv"),
        ("compare --out out", "landmarks.csv"),
        ("screenshot a.ply --out out/texture.png", "texture.png"),
    ],
)
def test_commands_do_not_overwrite_unrecorded_files(command_line, name, assert_rejected):
    write_file(f"out/{name}")
    assert_rejected(f"{command_line} --overwrite", f"{name} already exists and Face Studio has no")


def test_tables_does_not_overwrite_modified_table(dataset, assert_rejected):
    metadata = {"dataset": dataset.id, "split": dataset.split_hash, "minutes": 10}
    write_versioned_json(Path("out"), "tables", metadata)
    write_output_bytes(Path("out/table2.tex"), b"original")
    write_file("out/table2.tex")
    assert_rejected(
        f"tables {dataset.directory} --out out", "table2.tex already exists and has changed"
    )


def test_results_are_replaced_only_with_overwrite(assert_rejected):
    assert_rejected("reconstruct a.ply --out results", "add --overwrite")
    assert run_command("reconstruct a.ply --out results --overwrite") == 0
    assert "error_mm" in read_mesh(Path("results/a.ply")).values
    assert json.loads(Path("results/a.json").read_text())["generated"] is True


@pytest.mark.parametrize("name", ["results/a.ply", "results/a.json"])
def test_modified_result_is_not_replaced(name, assert_rejected):
    content = Path(name).read_bytes()
    write_file(name, content[:-1] + b" ")
    assert_rejected("register a.ply --out results --overwrite", "has changed since")


def test_converted_scan_is_replaced_only_by_convert(assert_rejected):
    assert run_command("convert a.ply out/a.ply") == 0
    assert_rejected("register a.ply --out out --overwrite", "only copy of a scan")
    assert run_command("convert a.ply out/a.ply --overwrite") == 0


def test_failed_scan_deletes_only_its_previous_result(assert_rejected):
    write_mesh(Path("a.obj"), create_sphere())
    assert_rejected("register a.obj --out . --overwrite", "a.ply already exists")
    assert run_command("register a.obj --out results --overwrite") == 1
    assert [path.name for path in Path("results").glob("a.*")] == ["a.json"]


@pytest.mark.parametrize("create_link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("command_line", "name"),
    [
        ("register a.ply --template {} --out results", "a.ply"),
        ("register a.ply --landmarks {} --out results", "a.json"),
        ("translate a.ply --expression-of {} --out results", "a.ply"),
        ("register {} --out results", "a.ply"),
        ("convert {} results/a.ply", "a.ply"),
    ],
)
def test_result_linked_as_input_is_not_replaced(command_line, name, create_link, assert_rejected):
    Path("links").mkdir()
    create_link(Path("results", name).absolute(), f"links/{name}")
    assert_rejected(command_line.format(f"links/{name}") + " --overwrite", "is one of the inputs")


@pytest.mark.parametrize("target", ["results/a.ply", "missing.ply"])
def test_symbolic_link_is_not_replaced(target, assert_rejected):
    shutil.copytree("results", "out")
    Path("out/a.ply").unlink()
    Path("out/a.ply").symlink_to(Path(target).absolute())
    assert_rejected("register a.ply --out out --overwrite", "a.ply already exists")


def test_raw_scans_in_the_output_directory_are_inputs_and_results_are_not():
    scan_content = Path("a.ply").read_bytes()
    scan_paths = [Path("data/post/a.ply"), Path("data/pre/a.ply")]
    for path in scan_paths:
        write_file(path, scan_content)
    assert run_command("register data --out data/post --overwrite") == 0
    assert [path.read_bytes() for path in scan_paths] == [scan_content] * 2
    jobs = plan_jobs(ScanBatch([Path("data")], Path("data/post"), overwrite=True))
    assert [job.scan_path for job in jobs] == scan_paths
    assert [job.mesh_path.exists() for job in jobs] == [True] * 2


def test_directory_with_only_results_counts_as_input(assert_rejected):
    assert_rejected("enhance results --out results --overwrite", "is one of the inputs")


def test_file_created_after_output_check_is_kept():
    path = Path("out/b.ply")
    check_outputs([path], [], overwrite=True)
    write_file(path)
    with pytest.raises(StudioError, match="no record"), write_output(path) as temporary_path:
        temporary_path.write_bytes(b"result")
    with pytest.raises(StudioError, match="no record"):
        remove_output(path)
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == {path: b"the user's"}


@pytest.fixture
def legacy_groups():
    """Results without records, as version 0.1.0 wrote them: each group's paths in write order."""
    shutil.rmtree(Path("results", RECORD_DIRECTORY))
    content = json.loads(Path("results/a.json").read_text())
    del content["generated"], content["generated_input"], content["landmarks_scanned"]
    write_json(Path("results/a.json"), content)
    write_file("faces/face_000.ply", Path("results/a.ply").read_bytes())
    write_json(Path("faces/codes.json"), {"face_000.ply": [0.5]})
    groups = {
        "results": ["a.ply", "a.json"],
        "faces": ["face_000.ply", "codes.json"],
        "evaluation": ["metrics.json", "report.html", "faces.csv", "ced.svg", "table.tex"],
        "comparison": COMPARISON_NAMES,
    }
    for directory in ("evaluation", "comparison"):
        for name in groups[directory]:
            write_file(f"{directory}/{name}", b"content")
    write_file("evaluation/report.html", report.HTML_HEAD.encode())
    write_json(Path("comparison/metrics.json"), {"basis (default)": {}})
    paths = {key: [Path(key, name) for name in names] for key, names in groups.items()}
    for group in paths.values():
        set_write_order(group)
    return paths


@pytest.mark.parametrize("key", ["results", "faces", "evaluation", "comparison"])
def test_legacy_results_are_replaced_unless_modified(key, legacy_groups):
    paths = legacy_groups[key]
    for path in paths:
        path.touch()
        with pytest.raises(StudioError, match="move or delete it"):
            check_outputs(paths, [], overwrite=True)
        set_write_order(paths)
    check_outputs(paths, [], overwrite=True)
    for path in paths:
        write_output_bytes(path, b"new")
    assert {path.read_bytes() for path in paths} == {b"new"}


def test_raw_scan_beside_legacy_report_is_not_replaced(legacy_groups, assert_rejected):
    shutil.copy("a.ply", "results/a.ply")
    set_write_order(legacy_groups["results"])
    assert_rejected("register a.ply --out results --overwrite", "a.ply already exists")


def test_legacy_results_below_the_scanned_directory_are_not_scans(legacy_groups):
    shutil.rmtree("faces")
    (job,) = plan_jobs(ScanBatch([Path()], Path("results"), overwrite=True))
    assert job.scan_path == Path("a.ply")


def test_register_preserves_generated_flag(capsys):
    assert run_command("generate --count 1 --out faces") == 0
    assert run_command("register faces --out out") == 0
    assert "a generated surface, not a scan" in capsys.readouterr().out
    for stem, expected in {"out/face_000": True, "results/a": False}.items():
        content = json.loads(Path(f"{stem}.json").read_text())
        assert content["generated"] is content["generated_input"] is expected
        assert is_marked(read_mesh(Path(f"{stem}.ply")), "generated") is expected


def test_gui_export_preserves_generated_flag(window, tmp_path, monkeypatch):
    assert run_command("generate --count 1 --out faces") == 0
    window.open_paths([tmp_path / "faces/face_000.ply"])
    wait_for_jobs(window)
    path = mock_save_dialog(monkeypatch, tmp_path / "export/registration.ply")
    click_button(window.workspace.panel, "Registration")
    window.commands["Export mesh…"].trigger()
    wait_for_jobs(window)
    assert list(path.parent.iterdir()) == [path]
    assert is_marked(read_mesh(path), "generated")

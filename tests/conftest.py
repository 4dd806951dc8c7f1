import os
import shutil
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PySide6.QtCore import QStandardPaths
from PySide6.QtWidgets import QMessageBox

from app.launch import get_application, open_window, wait_for_jobs
from core.datasets.dataset import update_manifest
from core.io.meshes import write_mesh
from core.progress import finish
from core.synthetic.scan_simulator import LOW_QUALITY
from core.tasks.synth import synthesize_dataset
from core.template.template import get_built_in_template
from tests.support.paths import STORED_DIRECTORY
from tests.support.scan_factories import create_sphere, simulate_scan
from tests.support.training_data import add_noisy_copies

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--soak", action="store_true", help="run the fault and leak tests' full iteration counts"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run all GUI tests on one xdist worker, because windows compete for keyboard focus.

    Other tests are grouped by file, so that they reuse module-scoped fixtures.
    """
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            group = "window" if "qapp" in item.fixturenames else item.path.stem
            item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture
def rounds(request):
    """A function that returns `soak_count` with --soak, and `default_count` without."""
    is_soak = request.config.getoption("--soak")
    return lambda default_count, soak_count: soak_count if is_soak else default_count


@pytest.fixture(scope="session")
def template():
    return get_built_in_template()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def shared():
    """The external data directory, which is not part of the repository."""
    directory = Path(__file__).parents[2] / "shared"
    if not (directory / "data").is_dir():
        pytest.skip("../shared/data does not exist")
    return directory


@pytest.fixture(scope="session")
def scan_files(tmp_path_factory):
    """Two simulated scans by path. The second has a random pose and is in metres."""
    directory = tmp_path_factory.mktemp("scans")
    scans = {
        directory / "anna.ply": simulate_scan(101),
        directory / "Борис 2.obj": simulate_scan(
            102, label="happiness", mm_per_unit=1000, random_pose=True
        ),
    }
    for path, scan in scans.items():
        write_mesh(path, scan.mesh)
    return scans


@pytest.fixture
def scan_directory(tmp_path):
    """A directory with scans of three subjects (two are named scan.ply) and a sphere."""
    meshes = {
        "ann_happiness_hi.ply": simulate_scan(50, "happiness").mesh,
        "ann_happiness_lo.ply": simulate_scan(50, "happiness", LOW_QUALITY).mesh,
        "ball.ply": create_sphere(),
        "bob/scan.ply": simulate_scan(51, random_pose=True, mm_per_unit=1000).mesh,
        "cy/scan.ply": simulate_scan(52).mesh,
    }
    for name, mesh in meshes.items():
        write_mesh(tmp_path / "scans" / name, mesh)
    return tmp_path / "scans"


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data") / "set"
    return finish(synthesize_dataset(directory, 24, ["neutral", "happiness"], seed=5))


@pytest.fixture
def coarse_dataset(tmp_path_factory):
    """7 synthetic subjects on a template of 126 vertices, which trains and scores quickly."""
    directory = tmp_path_factory.mktemp("data") / "coarse"
    shutil.copytree(STORED_DIRECTORY / "1/study/prepared", directory)
    return update_manifest(directory, lambda manifest: replace(manifest, preprocessing=None))


@pytest.fixture(scope="session")
def noisy_dataset(dataset, tmp_path_factory):
    """`dataset`, plus a low-quality copy of every shape with 0.5 mm of Gaussian noise."""
    directory = tmp_path_factory.mktemp("data") / "noisy"
    shutil.copytree(dataset.directory, directory)
    return add_noisy_copies(replace(dataset, directory=directory))


@pytest.fixture(scope="session")
def qapp(tmp_path_factory):
    """The QApplication, with preferences and caches redirected to a temporary directory."""
    # Importing triton after Mesa has drawn segfaults, and this worker may train in a later test.
    import torch._dynamo  # noqa: F401

    home = str(tmp_path_factory.mktemp("home"))
    os.environ |= {"XDG_DATA_HOME": home, "XDG_CACHE_HOME": home}
    QStandardPaths.setTestModeEnabled(sys.platform != "linux")
    return get_application()


def _confirm_close(_parent, _title, _text, buttons, *_):
    """Replace QMessageBox.question: answer Discard if `buttons` has it, else Close."""
    button = QMessageBox.StandardButton
    return button.Discard if buttons & button.Discard else button.Close


@pytest.fixture
def window(qtbot, monkeypatch):
    """The main window with the sample scan. Teardown fails if a non-daemon thread leaks."""
    initial_threads = set(threading.enumerate())
    main_window = open_window([], size=(1280, 720), theme="dark")
    wait_for_jobs(main_window)
    yield main_window
    monkeypatch.setattr(QMessageBox, "question", _confirm_close)
    assert main_window.close()
    main_window.deleteLater()
    assert {thread for thread in threading.enumerate() if not thread.daemon} <= initial_threads

"""A default model does not hold the mesh that its dataset's template was made from."""

import numpy as np
import pytest

from core.datasets.dataset import Dataset, Entry, PreprocessingConfig, store_shape
from core.mesh.align import fit_procrustes
from core.mesh.graph import build_neighbor_mean_matrix
from core.mesh.mesh import Mesh
from core.mesh.normals import compute_vertex_normals
from core.mesh.spatial_query import MeshQuery
from core.models.bundle import load_model
from core.progress import finish
from core.registration.custom_template import create_template
from core.registration.register import RegistrationOptions, register
from core.registration.template_transfer import get_template_transfer
from core.synthetic.head_augmentation import get_head_subdivision
from core.synthetic.population import get_built_in_population
from core.tasks.train import resume_training, train_model
from core.template.position_map import MapLayout
from core.template.template import get_built_in_template
from tests.support.scan_factories import create_head_with_eyeballs, simulate_scan

DETAIL_MM = 0.25


@pytest.fixture(scope="module")
def detail():
    """(V,) random heights in mm that identify the template's person, on face and scalp alike."""
    return np.random.default_rng(3).normal(
        0, DETAIL_MM, len(create_head_with_eyeballs(40).vertices)
    )


@pytest.fixture(scope="module")
def personal_template(detail):
    head = create_head_with_eyeballs(40)
    offsets = detail[:, None] * compute_vertex_normals(head.vertices, head.triangles)
    return create_template(Mesh(head.vertices + offsets, head.triangles))


def deform_template(template, subject_index):
    """Return `template` as registration deforms it onto a synthetic subject."""
    population = get_built_in_population()
    person = population.sample_person(np.random.default_rng([8, subject_index]))
    face = get_built_in_template().subdivision @ population.create_head(
        person, population.get_action_strengths({})
    )
    return get_template_transfer(template).deform_mesh(face)


def write_dataset(directory, template, faces, scanned):
    entries = [Entry(str(index), key=str(index), status="ok") for index in range(len(faces))]
    for entry, face in zip(entries, faces, strict=True):
        store_shape(directory, entry.key, face, scanned)
    template.save(directory / "template.npz")
    split = {entry.subject: "train" for entry in entries}
    Dataset(directory, "scanned", entries, split, PreprocessingConfig("scans")).save_manifest()
    return directory


@pytest.fixture(scope="module")
def run_directory(personal_template, tmp_path_factory):
    faces = [deform_template(personal_template, index) for index in range(10)]
    scanned = get_template_transfer(personal_template).face_mask
    directory = tmp_path_factory.mktemp("personal")
    write_dataset(directory / "dataset", personal_template, faces, scanned)
    finish(train_model(directory / "dataset", directory / "run"))
    return directory / "run"


def measure_correlations(fields, template, detail):
    """Return how the Laplacian of each (V, 3) field correlates with that of the person's detail."""
    head = create_head_with_eyeballs(40)
    normals = compute_vertex_normals(
        fit_procrustes(head.vertices, template.vertices)(head.vertices), head.triangles
    )
    neighbor_mean_matrix = build_neighbor_mean_matrix(template.triangles, len(detail))
    heights = [np.sum((field - neighbor_mean_matrix @ field) * normals, axis=1) for field in fields]
    return np.abs(np.corrcoef(detail - neighbor_mean_matrix @ detail, heights)[0, 1:])


def test_stored_template_and_weights_omit_personal_detail(run_directory, personal_template, detail):
    model = load_model(run_directory)
    fields = [model.template.vertices, model.mean, *model.network.basis.get_full_resolution_modes()]
    assert measure_correlations([personal_template.vertices], personal_template, detail) > 0.4
    assert measure_correlations(fields, personal_template, detail).max() < 0.1


def test_guide_and_uv_layout_are_recomputed(run_directory, personal_template):
    stored = load_model(run_directory).template
    guide = fit_procrustes(stored.guide, personal_template.guide, allow_scaling=True)(stored.guide)
    assert np.linalg.norm(guide - personal_template.guide, axis=1).mean() > 1
    assert (stored.texels == personal_template.texels).mean() < 0.2
    assert not stored.levels
    layout = MapLayout(stored)
    assert np.array_equal(layout.sample_map(layout.create_map(stored.vertices)), stored.vertices)


def test_model_reconstructs_unseen_faces_and_new_scans(run_directory, personal_template):
    model = load_model(run_directory)
    face_mask = get_template_transfer(personal_template).face_mask
    residual = model.encode_face(deform_template(personal_template, 100)).residual
    assert np.linalg.norm(residual[face_mask], axis=1).mean() < 0.5
    scan = simulate_scan(30)
    result = register(scan.mesh, RegistrationOptions(model.template))
    assert result.surface_mm < 0.1
    assert result.scanned.sum() > 0.8 * face_mask.sum()
    assert (
        scan.compute_landmark_error_mm(result.to_scan(result.vertices[model.template.landmarks]))
        < 2.5
    )
    residual = model.encode_face(result.vertices).residual
    assert np.linalg.norm(residual[result.scanned], axis=1).mean() < 0.6


def test_resume_and_fine_tuning_preserve_generic_template(run_directory, tmp_path):
    expected = load_model(run_directory).template.vertices
    weights = (run_directory / "model/weights.safetensors").read_bytes()
    finish(resume_training(run_directory.parent / "dataset", run_directory))
    assert (run_directory / "model/weights.safetensors").read_bytes() == weights
    finish(train_model(run_directory.parent / "dataset", tmp_path, parent_directory=run_directory))
    assert np.array_equal(load_model(tmp_path).template.vertices, expected)


def test_two_subjects_yield_model_of_built_in_head(personal_template, tmp_path):
    vertices = personal_template.vertices
    write_dataset(tmp_path / "dataset", personal_template, [vertices] * 2, scanned=True)
    finish(train_model(tmp_path / "dataset", tmp_path / "run"))
    model = load_model(tmp_path / "run")
    subdivision, triangles, _ = get_head_subdivision()
    mean_head = MeshQuery(subdivision @ get_built_in_population().mean, triangles)
    assert np.median(mean_head.find_closest_points(vertices).distances) > 1
    for stored in (model.mean, model.template.vertices, model.template.guide):
        assert np.median(mean_head.find_closest_points(stored).distances) < 0.1

"""Rebuild identity.npz: `python -m resources.recipes.identity ICT_FACEKIT_CHECKOUT`."""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from core.mesh.align import fit_procrustes
from core.mesh.mesh import Array, Mesh, Points
from core.mesh.normals import compute_vertex_normals
from core.mesh.spatial_query import MeshQuery
from core.registration.register import RegistrationOptions, register
from core.storage.atomic import write_file_atomically
from core.synthetic.population import get_built_in_population
from core.template.identity import MODEL_PATH
from core.template.template import get_built_in_template
from resources.recipes.ict import SKIN_VERTEX_COUNT, read_ict_model

SAMPLE_COUNT = 900
IDENTITY_MODE_COUNT = 160
EXPRESSION_MODE_COUNT = 64
DEMOGRAPHIC_MODE_COUNT = 12
EXPRESSION_STD = 0.3
"""The prior standard deviation of a blend shape's weight."""


def select_sample_vertices() -> Array:
    """Return (SAMPLE_COUNT,) built-in template vertices, by farthest-point sampling of the skin.

    The eyeballs, the inner lips and the periphery, which hair often covers, are excluded.
    """
    template = get_built_in_template()
    vertices = template.vertices
    landmarks = vertices[template.landmarks]
    is_candidate = KDTree(landmarks[np.r_[6:11, 17:68]]).query(vertices)[0] < 36
    is_candidate &= KDTree(vertices[template.lips]).query(vertices)[0] > 4
    for eye in (landmarks[36:42], landmarks[42:48]):
        is_candidate &= np.linalg.norm((vertices - eye.mean(axis=0))[:, :2] / [16, 7], axis=1) > 1
    candidates = np.flatnonzero(is_candidate)
    distances = np.full(len(candidates), np.inf)
    indices = []
    for _ in range(SAMPLE_COUNT):
        indices.append(candidates[distances.argmax()])
        offsets = vertices[candidates] - vertices[indices[-1]]
        distances = np.minimum(distances, np.linalg.norm(offsets, axis=1))
    return np.sort(indices)


def load_ict_model(checkout: Path, indices: Array) -> tuple[Points, Array, Array]:
    """Return ICT-FaceKit's mean, identity modes and blend shapes at template vertices `indices`.

    They are in the template's frame and at its size.
    """
    model = read_ict_model(checkout)
    triangles = model.triangles[model.triangles.max(axis=1) < SKIN_VERTEX_COUNT]
    registration = register(Mesh(model.mean, triangles), RegistrationOptions(unit="mm"))
    points = registration.to_scan(registration.vertices[indices])
    closest = MeshQuery(model.mean, triangles).find_closest_points(points)
    to_template = fit_procrustes(
        closest.points, get_built_in_template().vertices[indices], allow_scaling=True
    )

    def sample_modes(modes: Array) -> Array:
        offsets = np.einsum(
            "nc,kncd->knd",
            closest.barycentric_weights,
            modes[:, triangles[closest.triangle_indices]],
        )
        return offsets @ (to_template.scale * to_template.rotation.T)

    return (
        to_template(closest.points),
        sample_modes(model.identity),
        sample_modes(model.expressions),
    )


def load_population_model(indices: Array) -> tuple[Points, Array, Array, Array]:
    """Return the population's mean, individual, action and demographic modes at `indices`.

    A demographic mode is the mean shape of one age, sex, ancestry and weight, at the mean's size.
    """
    population = get_built_in_population()
    sampling = get_built_in_template().subdivision[indices].toarray()
    mean = sampling @ population.mean
    modes = sampling @ population.identity
    weights = population.demographic_weights[:1024].astype(float)
    shapes = mean + np.tensordot(weights, modes[: weights.shape[1]], 1)
    aligned = np.array([fit_procrustes(shape, mean, allow_scaling=True)(shape) for shape in shapes])
    offsets = aligned - mean
    individual_modes = np.tensordot(population.covariance_factor.T, modes, 1)
    demographic_modes = offsets / np.sqrt(len(offsets))
    return mean, individual_modes, sampling @ population.actions, demographic_modes


def compute_principal_modes(modes: Array, mean: Points, normals: Points, count: int) -> Array:
    """Return the `count` combinations of (K, N, 3) `modes` that displace the surface most.

    Displacement is measured along `normals`, less what a similarity transform explains. Weights
    that are N(0, 1) on `modes` are N(0, 1) on the result.
    """
    similarity = np.column_stack([normals, np.cross(mean, normals), np.sum(mean * normals, axis=1)])
    basis = np.linalg.qr(similarity)[0]
    heights = np.einsum("knd,nd->kn", modes, normals)
    rotation = np.linalg.svd(heights - heights @ basis @ basis.T, full_matrices=False)[0]
    return np.tensordot(rotation[:, :count].T, modes, 1)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of github.com/ICT-VGL/ICT-FaceKit")
    template = get_built_in_template()
    indices = select_sample_vertices()
    normals = compute_vertex_normals(template.vertices, template.triangles)[indices]
    ict_mean, ict_identity, ict_expression = load_ict_model(parser.parse_args().checkout, indices)
    anny_mean, anny_identity, anny_expression, demographic_modes = load_population_model(indices)
    mean = (ict_mean + anny_mean) / 2

    def reduce_modes(count: int, *modes: Array) -> Array:
        return compute_principal_modes(np.concatenate(modes), mean, normals, count)

    identity = reduce_modes(IDENTITY_MODE_COUNT, ict_identity, anny_identity) / np.sqrt(2)
    expression = reduce_modes(EXPRESSION_MODE_COUNT, ict_expression, anny_expression)
    group = np.concatenate(
        [reduce_modes(DEMOGRAPHIC_MODE_COUNT, demographic_modes), [ict_mean - anny_mean]]
    )
    with write_file_atomically(MODEL_PATH) as temporary_path:
        np.savez_compressed(
            temporary_path,
            vertex_indices=indices.astype(np.int32),
            mean=mean.astype(np.float32),
            identity=identity.astype(np.float16),
            expression=(EXPRESSION_STD * expression).astype(np.float16),
            group=group.astype(np.float16),
        )


if __name__ == "__main__":
    main()

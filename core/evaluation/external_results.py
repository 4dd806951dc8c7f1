"""Evaluate an external tool's result meshes, in any topology, pose and length unit."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from core.datasets.examples import ExamplePair
from core.errors import StudioError
from core.evaluation.predictors import EvaluatedMethod
from core.io.meshes import find_meshes, get_mesh_stem, read_mesh
from core.mesh.align import fit_procrustes
from core.mesh.mesh import Array, Mesh, get_finite_mask
from core.registration.preregistered_meshes import align_preregistered_mesh
from core.registration.register import RegistrationOptions, register
from core.template.template import Template


def get_result_name(pair: ExamplePair) -> str:
    """Return the input's path without its suffix, plus `_to_<label>` for an expression pair."""
    source, _, label = pair
    path = Path(source.file)
    stem = path.with_name(get_mesh_stem(path)).as_posix() if source.file else source.key
    return f"{stem}_to_{label}" if label else stem


def create_external_method(
    name: str, directory: Path, template: Template, test_pairs: Sequence[ExamplePair]
) -> EvaluatedMethod:
    """Return a method whose prediction for each of `test_pairs` is a mesh in `directory`."""
    result_paths = _find_result_paths(directory, [get_result_name(pair) for pair in test_pairs])

    def read_predictions(sources: Array, pairs: Sequence[ExamplePair]) -> list[Mesh]:
        return [
            _read_aligned_mesh(result_paths[get_result_name(pair)], source, template)
            for source, pair in zip(sources, pairs, strict=True)
        ]

    return EvaluatedMethod(name, read_predictions, leakage_status="unknown")


def _find_result_paths(directory: Path, result_names: list[str]) -> dict[str, Path]:
    """Match `a/b` to the stem `a/b`, then `a_b`, then `b` if no other result name ends in `b`."""
    if not directory.is_dir():
        raise StudioError(f"{directory} is not a directory; expected one with result meshes.")
    paths_by_stem: dict[str, list[Path]] = defaultdict(list)
    for path in find_meshes([directory]):
        stem = path.with_name(get_mesh_stem(path)).relative_to(directory).as_posix()
        paths_by_stem[stem].append(path)
    basename_counts = Counter(Path(name).name for name in set(result_names))
    result_paths = {}
    for name in result_names:
        stems = [name, name.replace("/", "_")]
        if basename_counts[Path(name).name] == 1:
            stems.append(Path(name).name)
        paths = next((paths_by_stem[stem] for stem in stems if stem in paths_by_stem), [])
        if len(paths) != 1:
            raise StudioError(
                f"{directory} needs one mesh for each test face, and has {len(paths)} named {name}."
            )
        result_paths[name] = paths[0]
    return result_paths


def _read_aligned_mesh(path: Path, source: Array, template: Template) -> Mesh:
    """Return the mesh in mm, rigidly aligned to the (V, 3) `source`. No scale is fitted."""
    mesh = read_mesh(path)
    if not len(mesh.triangles):
        raise StudioError(f"{path.name} has 0 triangles; surface distances need a triangle mesh.")
    if len(mesh.vertices) == len(source) and np.array_equal(mesh.triangles, template.triangles):
        vertices, _, length_unit = align_preregistered_mesh(mesh, template, path.name, None, 1)
        transform = fit_procrustes(vertices, source, template.areas)
        aligned_mesh = Mesh(transform(vertices), template.triangles)
    else:
        registration = register(mesh, RegistrationOptions(template), name=path.name)
        length_unit = registration.unit
        to_source = fit_procrustes(registration.vertices, source, registration.weights)
        transform = registration.to_scan.invert().compose_with(to_source)
        is_finite = get_finite_mask(mesh.vertices)
        triangles = mesh.triangles[is_finite[mesh.triangles].all(axis=1)]
        aligned_mesh = Mesh(transform(np.nan_to_num(mesh.vertices)), triangles)
    if not length_unit.is_known:
        raise StudioError(f"The face in {path.name} is not life-sized in mm, cm, m or micrometres.")
    return aligned_mesh

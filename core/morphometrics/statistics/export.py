"""A group analysis as meshes, tables and TPS, for other programs."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from core.io.tps import serialize_tps
from core.mesh.mesh import Array, Mesh, Points
from core.morphometrics.statistics.analysis import GroupAnalysis
from core.morphometrics.statistics.sample import ShapeSample
from core.progress import Progress, ProgressGenerator
from core.reporting.tables import Cell, Table, serialize_csv
from core.storage.outputs import check_outputs, write_output, write_output_bytes

EXCHANGE_FILE_NAMES = ("coordinates.tps", "coordinates.csv", "points.csv", "scans.csv")
MAX_FILE_STEM_LENGTH = 40


def write_exchange_files(
    sample: ShapeSample, directory: Path, overwrite: bool = False, dense: bool = False
) -> ProgressGenerator[list[Path]]:
    """Write EXCHANGE_FILE_NAMES, with the 68 landmarks or, if `dense`, every analysed vertex."""
    paths = [directory / name for name in EXCHANGE_FILE_NAMES]
    check_outputs(paths, [], overwrite)
    tps_path, coordinates_path, points_path, scans_path = paths
    indices = _select_points(sample, dense)
    tps_records = serialize_tps(_iterate_specimens(sample, indices))
    yield from _write_records(tps_path, tps_records, len(sample.entries))
    csv_records = _serialize_coordinates(sample, indices)
    yield from _write_records(coordinates_path, csv_records, len(sample.entries))
    write_output_bytes(points_path, serialize_csv(_create_point_table(sample, indices)))
    write_output_bytes(scans_path, serialize_csv(create_scan_table(sample)))
    return paths


def create_scan_table(sample: ShapeSample) -> Table:
    """Return a row per scan: its columns, centroid size, distance from the mean, and scores."""
    scores = sample.pca.scores.T.tolist()
    computed: dict[str, Iterable[Cell]] = {
        "procrustes_distance": sample.procrustes_distances.tolist(),
        **{f"pc{number}": values for number, values in enumerate(scores, 1)},
    }
    columns: dict[str, Iterable[Cell]] = {"id": sample.names, "subject": sample.subjects}
    for name, column in sample.columns.items():
        if name != "subject" and name not in computed:
            columns["table_id" if name == "id" else name] = column.values
    columns |= computed
    return Table("Scans", list(columns), [list(row) for row in zip(*columns.values(), strict=True)])


def create_effect_table(analysis: GroupAnalysis) -> Table:
    """Return a row per tested landmark, with the effect's vector and length in the file's unit."""
    effect = analysis.effect
    lengths = analysis.effect_mm
    rows: list[list[Cell]] = [
        [index + 1, *effect[index].tolist(), lengths[index], analysis.p_corrected[index]]
        for index in np.flatnonzero(analysis.tested_mask).tolist()
    ]
    header = ["landmark", "effect_x", "effect_y", "effect_z", "effect_length", "p_corrected"]
    return Table(analysis.effect_label, header, rows)


def create_effect_mesh(analysis: GroupAnalysis) -> Mesh:
    """Return the mean shape, with `effect_mm` and `p_corrected` per vertex (NaN if untested)."""
    sample = analysis.sample
    mesh = _create_average_mesh(sample, sample.mean_shape, analysis.tested_mask)
    mesh.values["effect_mm"] = analysis.effect_mm
    mesh.values["p_corrected"] = analysis.p_corrected
    for axis, values in zip("xyz", analysis.effect.T, strict=True):
        mesh.values[f"effect_{axis}_mm"] = np.where(analysis.tested_mask, values, np.nan)
    if len(analysis.effects) > 1:
        for number, label in enumerate(analysis.effects, 1):
            mesh.values[f"effect_{number}_mm"] = analysis.compute_effect_mm(label)
    return mesh


def create_mean_meshes(analysis: GroupAnalysis) -> dict[str, Mesh]:
    """Return the sample's mean and each group's, by file name."""
    sample = analysis.sample
    meshes = {"mean.ply": _create_average_mesh(sample, sample.mean_shape, sample.analyzed_mask)}
    for group, file_name in get_mean_file_names(analysis).items():
        mean = analysis.group_means[group]
        meshes[file_name] = _create_average_mesh(sample, mean.vertices, mean.scanned)
    return meshes


def get_mean_landmarks(analysis: GroupAnalysis) -> list[tuple[str, Points]]:
    """Return the sample's mean and each group's, with NaN for a landmark that was left out."""
    sample = analysis.sample
    means = [("mean", sample.mean_shape, sample.analyzed_mask)]
    means += [(name, mean.vertices, mean.scanned) for name, mean in analysis.group_means.items()]
    return [(name, np.where(mask[:, None], points, np.nan)) for name, points, mask in means]


def get_mean_file_names(analysis: GroupAnalysis) -> dict[str, str]:
    """Return a distinct, portable file name for each group's mean."""
    stems = [re.sub(r"[^\w.-]+", "_", name)[:MAX_FILE_STEM_LENGTH] for name in analysis.group_means]
    if len({stem.casefold() for stem in stems}) < len(stems):
        stems = [f"{number}_{stem}" for number, stem in enumerate(stems, 1)]
    return dict(zip(analysis.group_means, (f"mean_{stem}.ply" for stem in stems), strict=True))


def create_summary(analysis: GroupAnalysis) -> dict[str, Any]:
    """Return the content of `statistics.json`."""
    sample = analysis.sample
    config = analysis.config
    return {
        "status": analysis.status,
        "reason": analysis.reason,
        "source": sample.name,
        "simulated": sample.is_simulated,
        "unit": "mm" if sample.has_known_unit else "unknown",
        "by": analysis.column.name,
        "covariates": analysis.design.covariates,
        "paired": analysis.is_paired,
        "size_removed": config.remove_size,
        "component": config.component,
        "p_value": analysis.p_value,
        "r_squared": analysis.r_squared,
        "f_statistic": analysis.f_statistic,
        "degrees_of_freedom": analysis.degrees_of_freedom,
        "permutation_count": config.permutation_count,
        "seed": config.seed,
        "scan_count": analysis.scan_count,
        "subject_count": analysis.subject_count,
        "group_counts": {name: mean.subject_count for name, mean in analysis.group_means.items()},
        "tested_vertex_count": int(analysis.tested_mask.sum()),
        "significant_vertex_count": int(analysis.significant_mask.sum()),
        "min_p_corrected": float(np.nanmin(analysis.p_corrected)),
        "effect": analysis.effect_label,
        "effects": list(analysis.effects),
        "procrustes_distances": [
            {"groups": groups, "distance": distance}
            for groups, distance in analysis.compute_group_distances().items()
        ],
        "variance_fractions": sample.pca.variance_fractions.tolist(),
        "notes": analysis.notes,
    }


def _create_average_mesh(sample: ShapeSample, vertices: Points, scanned: Array) -> Mesh:
    """An average is marked as generated, so that it is never measured as someone's scan."""
    assert sample.template
    values = {"scanned": scanned, "generated": np.ones(len(vertices), bool)}
    return Mesh(vertices, sample.template.triangles, values=values)


def _select_points(sample: ShapeSample, dense: bool) -> Array:
    is_analyzed = sample.analyzed_mask
    if dense or sample.template is None:
        return np.flatnonzero(is_analyzed)
    landmarks = sample.template.landmarks
    return landmarks[is_analyzed[landmarks]]


def _create_point_table(sample: ShapeSample, indices: Array) -> Table:
    """Return what each exported point is: its zero-based vertex, and its iBUG number from 1."""
    landmarks = sample.template.landmarks.tolist() if sample.template else indices.tolist()
    numbers = {
        index: position + 1 if sample.template else index + 1
        for position, index in enumerate(landmarks)
    }
    rows: list[list[Cell]] = [
        [number, index, numbers.get(index), *sample.mean_shape[index].tolist()]
        for number, index in enumerate(indices.tolist(), 1)
    ]
    return Table("Points", ["point", "vertex", "landmark", "mean_x", "mean_y", "mean_z"], rows)


def _iterate_specimens(sample: ShapeSample, indices: Array) -> Iterator[tuple[str, Points]]:
    for name, shape, mask in zip(sample.names, sample.coordinates, sample.scanned, strict=True):
        yield name, np.where(mask[indices, None], shape[indices], np.nan)


def _serialize_coordinates(sample: ShapeSample, indices: Array) -> Iterator[bytes]:
    """Yield the CSV's header, then one row at a time, since a dense table has 36,000 columns."""
    header = ["id", *(f"{axis}{index + 1}" for index in range(len(indices)) for axis in "xyz")]
    yield serialize_csv(Table("Coordinates", header, []))
    for name, points in _iterate_specimens(sample, indices):
        name_cell = serialize_csv(Table("", [name], [])).decode("utf-8-sig").removesuffix("\r\n")
        cells = (",%.9g" * points.size) % tuple(points.ravel().tolist())
        yield f"{name_cell}{cells.replace('nan', '')}\r\n".encode()


def _write_records(path: Path, records: Iterable[bytes], count: int) -> ProgressGenerator[None]:
    with write_output(path) as temporary_path, temporary_path.open("wb") as file:
        for index, record in enumerate(records):
            if index % 10 == 0:
                yield Progress(f"Writing {path.name}", index / count)
            file.write(record)

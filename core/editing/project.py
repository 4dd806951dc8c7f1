"""Save and open a project: a directory with copies of the scans, edits, models and keyframes.

A project has no external references, so it can be moved. Arrays are content-addressed and
project.json is written last, so an interrupted save leaves the previous one intact.
"""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from core.editing.comparison_settings import (
    deserialize_comparison_settings,
    serialize_comparison_settings,
)
from core.editing.document import Document
from core.editing.keyframe import Keyframe, ScannedSkin
from core.editing.measure import Measurement
from core.errors import BadFileError
from core.io.validation import check_vertex_indices
from core.mesh.mesh import Array, Mesh, Texture
from core.models.paths import read_bundle_files
from core.storage.atomic import create_directory_atomically, remove_path, write_file_atomically
from core.storage.limits import check_file_size
from core.storage.locks import acquire_write_lock
from core.storage.schemas.project import (
    DOCUMENT,
    KEYFRAME,
    MEASUREMENT,
    MESH,
    OPTIONAL_DOCUMENT_KEYS,
    SCAN,
)
from core.storage.versioned_json import read_versioned_json, wrap_read_errors, write_versioned_json

BLOB_DIRECTORY_NAME = "parts"
BLOB_NAME_PATTERN = re.compile(r"[0-9a-f]{24}(\.npy)?")
"""A blob is an array's file or a model's directory, named by a prefix of its SHA-256 digest."""

type ArrayWriter = Callable[[Array | None], str | None]
type ArrayReader = Callable[[str | None], Any]
type SkinReader = Callable[[int | str | None], ScannedSkin | int]


@dataclass(frozen=True, eq=False)
class SavedScan:
    name: str
    versions: tuple[Document, ...]
    """The original document, followed by the current one if the scan was edited."""
    path: str = ""
    """In an autosave only: the source file of an unedited scan, which is then not copied."""
    simulated: bool = False


@dataclass(frozen=True, eq=False)
class SavedModel:
    name: str
    directory: Path
    """The directory that `files` were read from."""
    files: dict[str, bytes]


@dataclass(frozen=True, eq=False)
class Project:
    scans: list[SavedScan]
    models: list[SavedModel] = field(default_factory=list)
    """The user's models; pretrained models are not saved."""
    view: dict[str, Any] = field(default_factory=dict)
    """The window's state as JSON values: workspace, selection and cameras."""
    keyframes: tuple[Keyframe, ...] = ()


def is_project(path: Path) -> bool:
    return (path / "project.json").exists()


def save_project(project: Project, directory: Path) -> None:
    """Create `directory`, or overwrite the project in it and delete unreferenced blobs."""
    if not is_project(directory):
        with create_directory_atomically(directory) as temporary_directory:
            write_versioned_json(
                temporary_directory, "project", {"scans": [], "models": [], "view": {}}
            )
    read_versioned_json(
        directory, "project"
    )  # Raises for a newer format, which must not be overwritten.
    with acquire_write_lock(directory):
        writer = _BlobWriter(directory / BLOB_DIRECTORY_NAME)
        content = {
            "scans": [_serialize_scan(scan, writer.write_array) for scan in project.scans],
            "models": [(model.name, writer.write_model(model.files)) for model in project.models],
            "view": project.view,
        }
        if project.keyframes:
            content["keyframes"] = [
                _serialize_keyframe(keyframe, writer.write_array) for keyframe in project.keyframes
            ]
        write_versioned_json(directory, "project", content)
        writer.remove_unreferenced_blobs()


def open_project(directory: Path) -> Project:
    content = read_versioned_json(directory, "project")
    # The cache preserves the sharing of arrays between a scan's versions.
    read_array = cache(partial(_read_array, directory))
    with wrap_read_errors(directory):
        scans = [_deserialize_scan(record, read_array) for record in content["scans"]]
        models = []
        for name, blob_name in content["models"]:
            model_directory = _get_blob_path(directory, blob_name)
            models.append(
                SavedModel(str(name), model_directory, read_bundle_files(model_directory))
            )
        read_skin = cache(partial(_read_skin, read_array))
        keyframes = tuple(
            _deserialize_keyframe(record, read_array, read_skin)
            for record in content.get("keyframes", [])
        )
        return Project(scans, models, dict(content["view"]), keyframes)


class _BlobWriter:
    """Writes the blobs that `directory` lacks, and records the names that one save references."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._referenced_names: set[str] = set()

    def write_array(self, array: Array | None) -> str | None:
        if array is None:
            return None
        digest = hashlib.sha256(repr((array.dtype.str, array.shape)).encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        name = f"{digest.hexdigest()[:24]}.npy"
        self._referenced_names.add(name)
        if not (self._directory / name).exists():
            with write_file_atomically(self._directory / name) as temporary_file:
                np.save(temporary_file, array, allow_pickle=False)
        return name

    def write_model(self, files: dict[str, bytes]) -> str:
        name = hashlib.sha256(b"".join(files.values())).hexdigest()[:24]
        self._referenced_names.add(name)
        if not (self._directory / name).exists():
            with create_directory_atomically(self._directory / name) as temporary_directory:
                for file_name, content in files.items():
                    (temporary_directory / file_name).write_bytes(content)
        return name

    def remove_unreferenced_blobs(self) -> None:
        for path in self._directory.glob("*"):
            if BLOB_NAME_PATTERN.fullmatch(path.name) and path.name not in self._referenced_names:
                remove_path(path)


def _get_blob_path(project_directory: Path, name: str) -> Path:
    if not BLOB_NAME_PATTERN.fullmatch(name):
        raise BadFileError(
            f"{project_directory} is damaged: project.json references {name!r:.80}, which is not "
            f"its own file; expected a name of 24 hexadecimal digits in {BLOB_DIRECTORY_NAME}/."
        )
    return project_directory / BLOB_DIRECTORY_NAME / name


def _read_array(project_directory: Path, name: str | None) -> Array | None:
    if name is None:
        return None
    path = _get_blob_path(project_directory, name)
    check_file_size(path)
    # Memory mapping rejects a file that is shorter than its header declares, before allocating.
    return np.array(np.load(path, mmap_mode="r"))


def _serialize_scan(scan: SavedScan, write_array: ArrayWriter) -> dict[str, Any]:
    versions = [
        _serialize_mesh(document.mesh, write_array) | _serialize_document(document, write_array)
        for document in scan.versions
    ]
    return SCAN.serialize(scan) | {"versions": versions}


def _deserialize_scan(record: dict[str, Any], read_array: ArrayReader) -> SavedScan:
    versions = tuple(_deserialize_document(version, read_array) for version in record["versions"])
    return SCAN.deserialize(SavedScan, record | {"versions": versions})


def _serialize_keyframe(keyframe: Keyframe, write_array: ArrayWriter) -> dict[str, Any]:
    record = KEYFRAME.serialize(keyframe)
    for key in ("vertices", "colours"):
        record[key] = write_array(record[key])
    record["skins"] = [
        (skin if isinstance(skin, int) else write_array(skin.face_image), float(weight))
        for skin, weight in keyframe.skin_weights.items()
    ]
    return record


def _deserialize_keyframe(
    record: dict[str, Any], read_array: ArrayReader, read_skin: SkinReader
) -> Keyframe:
    vertices = np.asarray(read_array(record["vertices"]), float)
    colors = read_array(record["colours"])
    if vertices.shape[1:] != (3,) or not np.isfinite(vertices).all():
        raise ValueError(f"a keyframe's vertices are {vertices.shape}; expected (V, 3) and finite")
    if colors is not None and colors.shape != vertices.shape:
        raise ValueError(f"a keyframe's colours are {colors.shape}; expected {vertices.shape}")
    skin_weights: dict[ScannedSkin | int, float] = defaultdict(float)
    for reference, weight in record["skins"]:
        skin_weights[read_skin(reference)] += float(weight)
    if not math.isclose(sum(skin_weights.values()), 1, rel_tol=1e-3):
        raise ValueError(f"a keyframe's skin weights are {record['skins']!r:.80}; expected sum 1")
    content = {"vertices": vertices, "colours": colors, "skins": dict(skin_weights)}
    return KEYFRAME.deserialize(Keyframe, content)


def _read_skin(read_array: ArrayReader, reference: int | str | None) -> ScannedSkin | int:
    return reference if isinstance(reference, int) else ScannedSkin(read_array(reference))


def _serialize_mesh(mesh: Mesh, write_array: ArrayWriter) -> dict[str, Any]:
    record = MESH.serialize(mesh)
    for key in ("vertices", "faces", "colours"):
        record[key] = write_array(record[key])
    if mesh.texture:
        record["texture"] = [write_array(mesh.texture.image), write_array(mesh.texture.corner_uv)]
    record["values"] = {name: write_array(values) for name, values in mesh.values.items()}
    return record


def _deserialize_mesh(record: dict[str, Any], read_array: ArrayReader) -> Mesh:
    content = {key: read_array(record[key]) for key in ("vertices", "faces", "colours")}
    check_vertex_indices(content["faces"], len(content["vertices"]))
    content["texture"] = None
    if record["texture"]:
        image_name, corner_uv_name = record["texture"]
        content["texture"] = Texture(read_array(image_name), read_array(corner_uv_name))
    content["values"] = {name: read_array(blob) for name, blob in record["values"].items()}
    return MESH.deserialize(Mesh, content)


def _serialize_document(document: Document, write_array: ArrayWriter) -> dict[str, Any]:
    record = DOCUMENT.serialize(document)
    if document.comparison:
        record["comparison"] = serialize_comparison_settings(document.comparison)
    record["landmark_overrides"] = {
        name: point.tolist() if np.isfinite(point).all() else None
        for name, point in document.landmark_overrides.items()
    }
    for key in OPTIONAL_DOCUMENT_KEYS:
        if record[key] in (None, "", {}):
            del record[key]
    return record | {
        "landmarks": {name: point.tolist() for name, point in record["landmarks"].items()},
        "guiding": write_array(record["guiding"]),
        "measurements": list(map(_serialize_measurement, record["measurements"])),
        "handles": {str(index): offset.tolist() for index, offset in record["handles"].items()},
    }


def _deserialize_document(record: dict[str, Any], read_array: ArrayReader) -> Document:
    mesh = _deserialize_mesh(record, read_array)
    comparison = record.get("comparison")
    content = {key: record[key] for key in DOCUMENT.fields if key in record} | {
        "landmarks": {name: np.array(point) for name, point in record["landmarks"].items()},
        "guiding": read_array(record["guiding"]),
        "measurements": tuple(map(_deserialize_measurement, record["measurements"])),
        "handles": {int(index): np.array(offset) for index, offset in record["handles"].items()},
        "comparison": comparison and deserialize_comparison_settings(comparison),
        "visit_time": str(record.get("visit_time", "")),
        "landmark_overrides": {
            name: np.full(3, np.nan) if point is None else np.array(point, float).reshape(3)
            for name, point in record.get("landmark_overrides", {}).items()
        },
        "measurement_names": {
            column: str(name) for column, name in record.get("measurement_names", {}).items()
        },
        "age": None if record.get("age") is None else float(record["age"]),
    }
    if record.get("sex") not in (None, "f", "m"):
        raise ValueError(f"sex is {record['sex']!r:.40}; expected f or m")
    return DOCUMENT.deserialize(partial(Document, mesh), content)


def _serialize_measurement(measurement: Measurement) -> list[Any]:
    record = MEASUREMENT.serialize(measurement)
    for key in ("points", "line"):
        record[key] = record[key].tolist()
    if not measurement.name:
        del record["name"]
    return list(record.values())


def _deserialize_measurement(values: list[Any]) -> Measurement:
    if len(values) < len(MEASUREMENT.fields):
        values = [*values, ""]
    record = dict(zip(MEASUREMENT.fields, values, strict=True))
    record["name"] = str(record["name"])
    for key in ("points", "line"):
        record[key] = np.array(record[key])
    return MEASUREMENT.deserialize(Measurement, record)

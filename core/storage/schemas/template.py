"""The keys and dtypes of template.npz."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from core.storage.record_schema import RecordSchema

type StoredArrays = Mapping[str, NDArray[Any]]

TEMPLATE_SCHEMA = RecordSchema(
    "core.template.template.Template",
    {
        "vertices": "vertices",
        "uv": "uv",
        "faces": "triangles",
        "texels": "texels",
        "map_size": "map_size",
        "landmarks": "landmarks",
        "regions": "regions",
        "lips": "lips",
        "guide": "guide",
    },
)
"""Only `guide` is optional. The subdivision matrix and the levels have keys of their own."""

LEVEL_SCHEMA = RecordSchema(
    "core.template.template.MeshLevel",
    {
        "faces": "triangles",
        "kept": "source_indices",
        "corners": "corner_indices",
        "shares": "barycentric_weights",
    },
)
"""Level `i` stores each key with the prefix `level{i}_`."""

FLOAT_KEYS = frozenset({"vertices", "uv", "guide", "shares"})
"""These are stored as float32, and the other keys of both schemas as int32."""
LOADED_DTYPE_BY_KIND = {"f": np.float64, "i": np.int64}


def serialize_template(template: object) -> StoredArrays:
    """Return the arrays of a Template, without its subdivision matrix and levels."""
    return _cast_to_stored_dtypes(TEMPLATE_SCHEMA.serialize(template))


def deserialize_template[T](create_template: Callable[..., T], stored: StoredArrays) -> T:
    """Invert `serialize_template`. Arrays are widened to 64 bits."""
    arrays = {key: stored[key] for key in TEMPLATE_SCHEMA.fields if key in stored}
    content: dict[str, Any] = {
        key: array.astype(LOADED_DTYPE_BY_KIND[array.dtype.kind]) for key, array in arrays.items()
    }
    content["map_size"] = int(content["map_size"])
    return TEMPLATE_SCHEMA.deserialize(create_template, content)


def serialize_subdivision(matrix: "scipy.sparse.csr_array | None") -> StoredArrays:
    if matrix is None:
        return {}
    return {
        "weights": matrix.data.astype(np.float32),
        "shape": np.array(matrix.shape),
        "columns": matrix.indices.astype(np.int32),
        "row_starts": matrix.indptr.astype(np.int32),
    }


def deserialize_subdivision(stored: StoredArrays) -> "scipy.sparse.csr_array | None":
    if "weights" not in stored:
        return None
    csr_arrays = (stored["weights"], stored["columns"], stored["row_starts"])
    matrix = scipy.sparse.csr_array(csr_arrays, shape=tuple(stored["shape"]))
    matrix.check_format()
    return matrix


def serialize_levels(levels: tuple[object, ...]) -> StoredArrays:
    return {
        f"level{index}_{key}": array
        for index, level in enumerate(levels)
        for key, array in _cast_to_stored_dtypes(LEVEL_SCHEMA.serialize(level)).items()
    }


def deserialize_levels[T](create_level: Callable[..., T], stored: StoredArrays) -> tuple[T, ...]:
    """Invert `serialize_levels`. Arrays keep their stored 32-bit dtypes."""
    level_count = sum(key.endswith("_kept") for key in stored)
    levels = []
    for index in range(level_count):
        content = {key: stored[f"level{index}_{key}"] for key in LEVEL_SCHEMA.fields}
        levels.append(LEVEL_SCHEMA.deserialize(create_level, content))
    return tuple(levels)


def _cast_to_stored_dtypes(content: Mapping[str, Any]) -> StoredArrays:
    """Return `content` as 32-bit arrays, omitting the values that are None."""
    return {
        key: np.asarray(value, np.float32 if key in FLOAT_KEYS else np.int32)
        for key, value in content.items()
        if value is not None
    }

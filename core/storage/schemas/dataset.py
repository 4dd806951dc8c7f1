"""`dataset.json`, and the arrays in a dataset's `faces` directory."""

import numpy as np

from core.storage.record_schema import RecordSchema

DATASET_SCHEMA = RecordSchema(
    "core.datasets.dataset.Dataset",
    {
        "id": "id",
        "preparation": "preprocessing",  # null, or PREPROCESSING_SCHEMA
        "entries": "entries",  # a list of ENTRY_SCHEMA
        "split": "split",
        "attributes": "attributes",
        "edition": "split_revision",
        "earlier_splits": "compatible_split_hashes",
        "provisional_subjects": "provisional_subjects",
        "warnings": "warnings",
        "split_fractions": "split_fractions",
    },
)
ENTRY_SCHEMA = RecordSchema(
    "core.datasets.dataset.Entry",
    {
        "subject": "subject",
        "label": "label",
        "quality": "quality",
        "key": "key",
        "file": "file",
        "status": "status",
        "reason": "reason",
        "concern": "review_score",
        "unit": "unit",
        "excluded": "excluded",
        "landmarks": "landmarks",
        "fingerprint": "fingerprint",
        "surface_mm": "surface_mm",  # this key and the next are omitted if unknown
        "scan_transform": "scan_transform",
    },
)
PREPROCESSING_SCHEMA = RecordSchema(
    "core.datasets.dataset.PreprocessingConfig",
    {
        "source": "source",
        "registered": "registered",
        "method": "method",
        "unit": "unit",
        "pattern": "pattern",
        "table": "table",
        "unknown_unit_mm": "unknown_unit_mm",
    },
)

VERTEX_DTYPE = np.dtype([("position", "<f4", 3), ("scanned", "?")], align=True)
"""Of `<key>.npy`, shape (V,): the position in mm, and whether the scan covered the vertex."""
POINT_CLOUD_DTYPE = np.dtype("<f2")
"""Of `<key>.points.npy`, shape (N, 6)."""

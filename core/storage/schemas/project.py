"""The keys of project.json. Each array is stored as the name of a file in `parts/`."""

from core.storage.record_schema import RecordSchema

SCAN = RecordSchema(
    "core.editing.project.SavedScan",
    {"name": "name", "versions": "versions", "path": "path", "simulated": "simulated"},
)
MESH = RecordSchema(
    "core.mesh.mesh.Mesh",
    {
        "vertices": "vertices",
        "faces": "triangles",
        "colours": "colors",
        "texture": "texture",
        "values": "values",
    },
)
"""An element of `versions` is one object with the keys of MESH, then those of DOCUMENT."""
DOCUMENT = RecordSchema(
    "core.editing.document.Document",
    {
        "unit": "unit",
        "landmarks": "landmarks",
        "guiding": "landmark_constraints",
        "measurements": "measurements",
        "handles": "handles",
        "turns": "frame_id",
        "comparison": "comparison",
        "visit_time": "visit_time",
        "landmark_overrides": "landmark_overrides",
        "measurement_names": "measurement_names",
        "age": "age",
        "sex": "sex",
    },
)
OPTIONAL_DOCUMENT_KEYS = (
    "comparison",
    "visit_time",
    "landmark_overrides",
    "measurement_names",
    "age",
    "sex",
)
"""Keys of DOCUMENT that are omitted when their value is empty."""
COMPARISON = RecordSchema(
    "core.editing.comparison_settings.ComparisonSettings",
    {
        "mode": "mode",
        "later": "later_scan_name",
        "stable": "stable_region",
        "region": "measured_region",
        "scale_mm": "color_scale_mm",
        "painted": "painted",
        "notes": "note_indices",
    },
)
PAINTED_REGIONS = RecordSchema(
    "core.editing.comparison_settings.PaintedRegions", {"stable": "stable", "regions": "measured"}
)
"""Also the keys of an exported file of painted regions."""
KEYFRAME = RecordSchema(
    "core.editing.keyframe.Keyframe",
    {"vertices": "vertices", "colours": "colors", "skins": "skin_weights"},
)
"""An element of the optional `keyframes`. `skins` lists `[seed or image or null, weight]`."""
MEASUREMENT = RecordSchema(
    "core.editing.measure.Measurement",
    {
        "kind": "kind",
        "points": "points",
        "line": "polyline",
        "surface": "surface_kind",
        "name": "name",
    },
)
"""Stored as a list of the values alone, so the order of these keys is part of the format.

An empty name is omitted.
"""

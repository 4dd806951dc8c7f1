"""`tables.json`: the inputs that must be unchanged for `facestudio tables` to resume."""

from dataclasses import dataclass

from core.storage.record_schema import RecordSchema


@dataclass(frozen=True)
class TablesManifest:
    dataset_id: str
    split_hash: str
    minutes: float
    """The training time of each method."""


TABLES_SCHEMA = RecordSchema(
    "core.storage.schemas.tables.TablesManifest",
    {"dataset": "dataset_id", "split": "split_hash", "minutes": "minutes"},
)

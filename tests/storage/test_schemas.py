import json
import shutil
from dataclasses import fields
from importlib import import_module
from pkgutil import iter_modules, resolve_name

import pytest

from core.datasets.dataset import open_dataset
from core.storage import schemas
from core.storage.record_schema import RecordSchema
from tests.support.paths import STORED_DIRECTORY

SCHEMAS = {
    f"{module.name}.{name}": value
    for module in iter_modules(schemas.__path__)
    for name, value in vars(import_module(f"{schemas.__name__}.{module.name}")).items()
    if isinstance(value, RecordSchema)
}


@pytest.mark.parametrize("name", SCHEMAS)
def test_schema_maps_each_key_to_a_distinct_field(name):
    schema = SCHEMAS[name]
    attributes = list(schema.fields.values())
    assert len(set(attributes)) == len(attributes)
    assert set(attributes) <= {field.name for field in fields(resolve_name(schema.record_type))}


@pytest.mark.parametrize("manifest_path", sorted(STORED_DIRECTORY.rglob("dataset.json")))
def test_manifest_round_trip_preserves_keys_order_and_values(manifest_path, tmp_path):
    shutil.copy(manifest_path, tmp_path)
    open_dataset(tmp_path).save_manifest()
    expected = json.loads(manifest_path.read_bytes())
    actual = json.loads((tmp_path / "dataset.json").read_bytes())
    common_items = {key: value for key, value in actual.items() if key in expected}
    assert json.dumps(common_items) == json.dumps(expected)

from dataclasses import fields
from pkgutil import resolve_name

import pytest
import torch
from safetensors.torch import load_file

from core.errors import BadFileError
from core.models.bundle import parse_model, read_model
from core.models.paths import PRETRAINED_MODEL_DIRECTORY, read_bundle_files
from core.models.tensor_names import rename_for_loading, rename_for_storage
from core.storage.schemas import model, run
from tests.support.paths import STORED_DIRECTORY

STORED_MODELS = sorted((STORED_DIRECTORY / "1/study/models").iterdir())


@pytest.mark.parametrize(
    "schema",
    [model.ARCHITECTURE, model.SOURCE, run.SETTINGS, run.PRIVACY, run.RUN_LOG, run.TRAINING_STATE],
    ids=lambda schema: schema.record_type,
)
def test_schema_stores_every_field(schema):
    field_names = {field.name for field in fields(resolve_name(schema.record_type))}
    assert set(schema.fields.values()) == field_names


@pytest.mark.parametrize("class_name", model.TENSOR_NAMES | run.TENSOR_NAMES)
def test_tensor_schema_names_a_module_class_where_it_is_defined(class_name):
    module_class = resolve_name(class_name)
    assert f"{module_class.__module__}.{module_class.__name__}" == class_name


@pytest.mark.parametrize("directory", STORED_MODELS, ids=lambda directory: directory.name)
def test_saved_tensor_names_equal_the_released_names(directory):
    network = read_model(directory).network
    tensors = rename_for_storage(network, network.state_dict())
    released_names = {
        name
        for name in load_file(directory / "weights.safetensors")
        if not name.startswith("codes.")
    }
    # The released files predate `mask`.
    assert {name for name in tensors if not name.endswith(".mask")} == released_names
    assert list(rename_for_loading(network, tensors)) == list(network.state_dict())


def test_parsing_bundle_files_equals_reading_the_directory():
    directory = PRETRAINED_MODEL_DIRECTORY / "represent"
    expected = read_model(directory)
    actual = parse_model(read_bundle_files(directory), directory)
    torch.testing.assert_close(
        actual.network.state_dict(), expected.network.state_dict(), rtol=0, atol=0
    )
    assert actual.template.has_same_topology(expected.template)
    assert list(actual.code_distributions_by_label) == list(expected.code_distributions_by_label)


@pytest.mark.parametrize("name", ["model.json", "template.npz", "weights.safetensors"])
def test_parsing_a_truncated_file_reports_damage(name):
    directory = STORED_MODELS[0]
    files = read_bundle_files(directory)
    files[name] = files[name][:50]
    with pytest.raises(BadFileError, match="damaged"):
        parse_model(files, directory)

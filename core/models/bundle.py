"""A model bundle: a directory with model.json, template.npz and weights.safetensors."""

import json
from dataclasses import replace
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load, save
from torch import Tensor
from torch.overrides import TorchFunctionMode

from core.errors import BadFileError, StudioError
from core.models.architecture import Architecture
from core.models.model import DatasetProvenance, Gaussian, LatentModel, Model
from core.models.paths import (
    PRETRAINED_MODEL_DIRECTORY,
    PRETRAINED_RAWSCAN_DIRECTORY,
    TASK_DESCRIPTIONS,
    get_bundle_directory,
)
from core.models.personal_data import parse_privacy
from core.models.registry import build_network
from core.models.tensor_names import rename_for_loading, rename_for_storage
from core.storage.atomic import write_bytes
from core.storage.limits import check_file_size
from core.storage.schemas.model import ARCHITECTURE, SOURCE
from core.storage.versioned_json import (
    parse_document,
    read_versioned_json,
    wrap_read_errors,
    write_versioned_json,
)
from core.template.template import Template, load_template, parse_template

WEIGHTS_FILENAME = "weights.safetensors"
FULL_PRECISION_SUFFIXES = ("mean", "centre", "half_mm", "running_var")
"""Suffixes of the stored tensor names that `small_file` does not convert to float16."""


def save_model(model: Model, directory: Path) -> None:
    """Write `model` to `directory`.

    Only the weights change during training, so one atomic write keeps the bundle consistent.
    """
    write_bytes(directory / WEIGHTS_FILENAME, _serialize_weights(model))
    if not (directory / "model.json").exists():
        levels = model.template.levels if model.network.uses_mesh_levels else ()
        replace(model.template, levels=levels).save(directory / "template.npz")
    elif "personal_data" in read_versioned_json(directory, "model"):
        return
    document = {
        "architecture": ARCHITECTURE.serialize(model.network.architecture),
        "labels": model.labels,
        "sources": [SOURCE.serialize(source) for source in model.sources],
        "personal_data": model.is_personal_data,
    }
    write_versioned_json(directory, "model", document)


def read_model(directory: Path) -> Model:
    """Read a model of any task from a bundle or a run directory."""
    directory = get_bundle_directory(directory)
    document = read_versioned_json(directory, "model")
    with wrap_read_errors(directory):
        template = load_template(directory / "template.npz")
        check_file_size(directory / WEIGHTS_FILENAME)
        # The file is opened once, since a run may replace it at any time.
        with safe_open(directory / WEIGHTS_FILENAME, "pt") as weights_file:
            metadata = weights_file.metadata()
            names = weights_file.keys()
            tensors = {name: weights_file.get_tensor(name) for name in names}
        return _create_model(document, template, tensors, metadata, directory)


def read_sources(directory: Path) -> list[DatasetProvenance]:
    """Return the `sources` of the model in `directory`, without loading its weights."""
    document = read_versioned_json(get_bundle_directory(directory), "model")
    with wrap_read_errors(directory):
        return _parse_sources(document)


def _parse_sources(document: dict[str, Any]) -> list[DatasetProvenance]:
    return [SOURCE.deserialize(DatasetProvenance, source) for source in document["sources"]]


def parse_model(files: dict[str, bytes], directory: Path) -> Model:
    """Return the model in `files`, the result of `read_bundle_files(directory)`.

    `directory` is only named in error messages.
    """
    document = parse_document(files["model.json"], directory, "model")
    with wrap_read_errors(directory):
        template = parse_template(BytesIO(files["template.npz"]))
        weights = files[WEIGHTS_FILENAME]
        tensors = load(weights)
        # `load` omits the metadata. A file starts with its JSON header's size, in 8 bytes.
        header_size = int.from_bytes(weights[:8], "little")
        metadata = json.loads(weights[8 : 8 + header_size])["__metadata__"]
        return _create_model(document, template, tensors, metadata, directory)


def _serialize_weights(model: Model) -> bytes:
    network = model.network
    tensors = rename_for_storage(network, network.state_dict())
    code_labels = []
    if isinstance(model, LatentModel):
        code_labels = list(model.code_distributions_by_label)
        gaussians = [model.code_distribution, *model.code_distributions_by_label.values()]
        means = np.stack([gaussian.mean for gaussian in gaussians])
        axes = np.stack([gaussian.axes for gaussian in gaussians])
        tensors["codes.mean"] = torch.tensor(means).float()
        tensors["codes.axes"] = torch.tensor(axes).float()
    for name, tensor in tensors.items():
        allows_half = tensor.is_floating_point() and not name.endswith(FULL_PRECISION_SUFFIXES)
        dtype = torch.float16 if network.architecture.small_file and allows_half else tensor.dtype
        tensors[name] = tensor.cpu().to(dtype).contiguous()
    return save(tensors, {"code_labels": json.dumps(code_labels)})


def _create_model(
    document: dict[str, Any],
    template: Template,
    tensors: dict[str, Tensor],
    metadata: dict[str, str],
    directory: Path,
) -> Model:
    architecture = ARCHITECTURE.deserialize(Architecture, document["architecture"])
    if error_message := architecture.get_size_limit_error():
        raise BadFileError(f"Cannot read {directory}: its {error_message}")
    with _AllocationLimit(2 * sum(tensor.numel() for tensor in tensors.values())):
        network = build_network(architecture, template, document["labels"])
    weights = {name: tensor for name, tensor in tensors.items() if not name.startswith("codes.")}
    network.load_state_dict(rename_for_loading(network, weights))
    network.eval().requires_grad_(False)
    sources = _parse_sources(document)
    is_personal_data = parse_privacy(document).is_personal_data
    if architecture.task != "represent":
        return Model(network, sources, is_personal_data=is_personal_data)
    means = tensors["codes.mean"].float().numpy()
    axes = tensors["codes.axes"].float().numpy()
    overall, *by_label = map(Gaussian, means, axes)
    distributions_by_label = dict(zip(json.loads(metadata["code_labels"]), by_label, strict=True))
    return LatentModel(
        network, sources, overall, distributions_by_label, is_personal_data=is_personal_data
    )


class _AllocationLimit(TorchFunctionMode):
    """Rejects layers that exceed `max_element_count` in total, before their memory is written."""

    def __init__(self, max_element_count: int) -> None:
        self._remaining_count = max_element_count

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if func is torch.empty:
            self._remaining_count -= result.numel()
        if self._remaining_count < 0:
            raise ValueError(f"model.json specifies more weights than {WEIGHTS_FILENAME} holds")
        return result


_read_cached_model = cache(read_model)


def load_for(task: str, directory: Path | None = None) -> Model:
    """Load the model in `directory` and check its `task`. None selects the pretrained model."""
    model = (
        read_model(directory)
        if directory
        else _read_cached_model(PRETRAINED_MODEL_DIRECTORY / task)
    )
    if model.task != task:
        raise StudioError(
            f"{directory} was trained to {TASK_DESCRIPTIONS[model.task]}; "
            f"this needs a model that was trained with --task {task}."
        )
    return model


def load_model(directory: Path | None = None) -> LatentModel:
    """Load a model of the task `represent`. None selects the pretrained model."""
    model = load_for("represent", directory)
    assert isinstance(model, LatentModel)
    return model


def load_rawscan_model(directory: Path | None = None) -> LatentModel:
    """Load a model that reads point clouds. None selects the pretrained `rawscan` model."""
    model = read_model(directory) if directory else _read_cached_model(PRETRAINED_RAWSCAN_DIRECTORY)
    if not model.network.reads_point_clouds:
        raise StudioError(
            f"{directory} was trained with --method {model.network.architecture.method}; "
            "this needs a model that was trained with --method rawscan."
        )
    assert isinstance(model, LatentModel)
    return model

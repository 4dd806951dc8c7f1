"""Preview a training run's best model on one face."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from core.datasets.dataset import open_dataset
from core.datasets.examples import Examples, get_evaluation_pairs, get_training_pairs
from core.errors import StudioError
from core.mesh.mesh import Array, Points, Scalars
from core.models.bundle import read_model
from core.models.paths import read_dataset_directories
from core.template.template import Template


@dataclass(frozen=True, eq=False)
class RunPreview:
    template: Template
    vertices: Points
    errors_mm: Scalars
    scanned: Array
    caption: str


def preview_run(run_directory: Path) -> RunPreview:
    """Apply the run's model to a face of its dataset, or to the mean if that is unavailable."""
    model = read_model(run_directory)
    source = model.mean
    target = model.mean
    label = None
    scanned = np.ones(len(source), bool)
    caption = "The mean face, since the dataset is not here"
    try:
        dataset = open_dataset(read_dataset_directories(run_directory)[-1])
        pairs = get_evaluation_pairs(dataset, "validation", model.task, model.labels)
        pair = (pairs or get_training_pairs(dataset, model.task, model.labels))[0]
    except StudioError:
        pass
    else:
        if dataset.id == model.sources[-1].dataset_id:
            vertex_weights = model.network.get_alignment_weights()
            examples = Examples.from_pairs(
                dataset, [pair], model.labels, model.mean, vertex_weights
            )
            shapes, scanned_masks = examples.shapes.load_batch(
                [*examples.sources, *examples.targets]
            )
            source, target = shapes
            scanned = scanned_masks[1]
            label = pair[2]
            caption = f"A {'validation' if pairs else 'training'} face"
    vertices = model.predict(source, label)
    errors_mm = np.linalg.norm(vertices - target, axis=1)
    if label:
        caption += f", to {label}"
    return RunPreview(model.template, vertices, errors_mm, scanned, caption)

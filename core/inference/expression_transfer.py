"""Remove or transfer a facial expression with a `rawscan` model."""

import numpy as np

from core.errors import StudioError
from core.inference.head_stabilization import stabilize_head
from core.mesh.mesh import Points
from core.models.bundle import load_rawscan_model
from core.models.model import LatentModel
from core.models.rawscan import RawScanNetwork
from core.registration.landmarks import LOWER_LIP, UPPER_LIP
from core.template.template import Template, get_built_in_template

GAIN_PRIOR_MM = 5.0
"""At this predicted lip gap, the network and the measured gap count equally."""


def get_expression_model(template: Template, model: LatentModel | None = None) -> LatentModel:
    """Return `model` if it is a `rawscan` model, and otherwise the pretrained `rawscan` model."""
    if not template.has_same_topology(get_built_in_template()):
        raise StudioError(
            "Separating expression from identity requires the built-in template "
            f"({len(get_built_in_template().vertices):,} vertices); this template has a different "
            f"topology ({len(template.vertices):,} vertices)."
        )
    return model if model and model.network.reads_point_clouds else load_rawscan_model()


def extract_expression(model: LatentModel, vertices: Points) -> Points:
    """Return the (V, 3) offsets in mm from the neutral face to `vertices`, in the model's frame."""
    network = model.network
    assert isinstance(network, RawScanNetwork)
    aligned = model.compute_alignment(vertices)(vertices)
    code = model.encode(aligned)
    neutral = network.decode_neutral_shape(code)
    offsets = stabilize_head(model.decode(code), neutral, model.template) - neutral
    return offsets * _fit_gain(aligned, neutral, offsets, model.template)


def _fit_gain(vertices: Points, neutral: Points, offsets: Points, template: Template) -> float:
    """Return the factor on `offsets` that gives `neutral` the lip gaps of `vertices`.

    A point cloud shows the opening of the mouth poorly. The factor tends to 1 for closed lips.
    """
    upper, lower = template.landmarks[[UPPER_LIP, LOWER_LIP]]
    expected_mm, predicted_mm = (
        (field[upper] - field[lower])[:, 1].mean() for field in (vertices - neutral, offsets)
    )
    prior = GAIN_PRIOR_MM**2
    return float((expected_mm * predicted_mm + prior) / (predicted_mm**2 + prior))


def transfer_expression(model: LatentModel, vertices: Points, donor: Points | None) -> Points:
    """Return (V, 3) `vertices` with the expression of `donor`, or neutral if `donor` is None.

    Only the difference of the two expressions is added, which preserves individual detail.
    """
    target_offsets = np.zeros(()) if donor is None else extract_expression(model, donor)
    return (
        vertices
        + (target_offsets - extract_expression(model, vertices))
        @ model.compute_alignment(vertices).rotation
    )

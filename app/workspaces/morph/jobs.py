"""Jobs of the Morph workspace. They import slow libraries lazily, off the GUI thread."""

from functools import lru_cache
from typing import TYPE_CHECKING

from app.jobs.workers import REGISTRATION_WORKER
from core.datasets.dataset import Dataset
from core.inference.heads.head_model import supports_heads
from core.mesh.colors import sample_texture
from core.mesh.mesh import Array
from core.progress import Progress, ProgressGenerator
from core.template.template import Template, get_built_in_template

if TYPE_CHECKING:
    from core.inference.latent_embedding import LatentEmbedding
    from core.inference.morph import FaceBlender
    from core.models.model import LatentModel


def compute_embedding(
    model: "LatentModel", dataset: Dataset | None
) -> "ProgressGenerator[LatentEmbedding]":
    yield Progress("Mapping the faces", 0)
    from core.inference.latent_embedding import compute_latent_embedding

    return (yield from compute_latent_embedding(model, dataset))


def separate_expressions(blender: "FaceBlender") -> None:
    """Split each face of `blender` into identity and expression, in place."""
    from core.inference.expression_transfer import get_expression_model

    blender.extract_expressions(get_expression_model(blender.model.template, blender.model))


@lru_cache(maxsize=16)
def compute_skin_colors(template: Template, seed: int) -> Array | None:
    """Return the (V, 3) uint8 procedural skin of `seed`, or None for a custom `template`."""
    if not supports_heads(template):
        return None
    # The worker has the skin's maps already, since it paints the heads.
    return REGISTRATION_WORKER.call_function(_sample_skin_colors, seed)


def _sample_skin_colors(seed: int) -> Array:
    from core.inference.heads.skin import generate_face_image

    template = get_built_in_template()
    return sample_texture(generate_face_image(template, seed), template.uv * [1, -1] + [0, 1])

"""`generate`: sample new faces from a model."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from core.errors import StudioError
from core.inference.morph import BlendedFace
from core.mesh.mesh import Mesh, Points
from core.models.model import LatentModel
from core.progress import ProgressGenerator
from core.tasks.face_sequence import plan_sequence, write_sequence
from core.tasks.mesh_kinds import MeshKind

MAX_STD_SCALE = 3


def generate_faces(
    face_count: int,
    output_directory: Path,
    model: LatentModel,
    label: str | None = None,
    seed: int = 0,
    std_scale: float = 1,
    overwrite: bool = False,
    mesh_kind: MeshKind = "template",
) -> ProgressGenerator[list[Path]]:
    """Sample by Algorithm 1. `std_scale` 0 gives the mean, and 1 the training faces' spread."""
    if not 0 <= std_scale <= MAX_STD_SCALE:
        raise StudioError(f"--unusual must be from 0 to {MAX_STD_SCALE}, not {std_scale:g}.")
    if face_count < 1:
        raise StudioError(f"The face count is {face_count}; expected at least 1.")
    if mesh_kind == "scan":
        raise StudioError(
            "--mesh scan needs an input scan, and generate has none; use --mesh head."
        )
    paths = plan_sequence(output_directory, "face", face_count, [], overwrite, mesh_kind)
    rng = np.random.default_rng(seed)
    codes = (model.sample_code(rng, label, std_scale) for _ in paths)
    blends = (BlendedFace(model.decode(code), code, None) for code in codes)

    def create_head(index: int, vertices: Points) -> Mapping[str, Mesh]:
        from core.inference.heads.whole_head import create_whole_head

        return create_whole_head(model.template, vertices, seed=seed + index).parts

    yield from write_sequence(
        paths, blends, model.template, create_head if mesh_kind == "head" else None
    )
    return paths

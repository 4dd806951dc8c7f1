"""Serialize the parts of a head and their morph targets as an animated GLB."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from core.io.glb_writer import GlbBuilder, build_export_buffers
from core.mesh.colors import DEFAULT_COLOR
from core.mesh.mesh import Mesh, Points
from core.mesh.render_buffers import RenderBuffers

METRES_PER_MM = 0.001


def serialize_animated_glb(
    parts: Mapping[str, Mesh], targets: Mapping[str, Mapping[str, Points]], note: str
) -> bytes:
    """Return a GLB in metres whose animation shows each morph target in turn.

    `targets[target_name][part_name]` holds that part's vertices. All vertices are in mm.
    """
    builder = GlbBuilder()
    primitives = []
    for name, part in parts.items():
        rest = _build_buffers(part, part.vertices)
        displacements = [
            _add_morph_target(builder, rest, _build_buffers(part, target[name]))
            for target in targets.values()
        ]
        primitives.append(builder.add_primitive(name, part, rest) | {"targets": displacements})
    weights = np.zeros((2 * len(targets) + 1, len(targets)))
    weights[1::2] = np.eye(len(targets))
    sampler = {
        "input": builder.add_accessor(np.arange(len(weights), dtype=float), target=None),
        "output": builder.add_accessor(weights.ravel(), target=None),
    }
    return builder.serialize_scene(
        note,
        nodes=[{"name": "Generated face", "mesh": 0}],
        meshes=[
            {
                "primitives": primitives,
                "weights": [0] * len(targets),
                "extras": {"targetNames": list(targets)},
            }
        ],
        animations=[
            {
                "name": "Expressions",
                "samplers": [sampler],
                "channels": [{"sampler": 0, "target": {"node": 0, "path": "weights"}}],
            }
        ],
    )


def _build_buffers(part: Mesh, vertices_mm: Points) -> RenderBuffers:
    """Return the buffers of `part` at `vertices_mm`, in metres and with a default color."""
    colors = np.tile(DEFAULT_COLOR, (len(vertices_mm), 1)) if part.colors is None else part.colors
    return build_export_buffers(replace(part, vertices=vertices_mm * METRES_PER_MM, colors=colors))


def _add_morph_target(
    builder: GlbBuilder, rest: RenderBuffers, posed: RenderBuffers
) -> dict[str, int]:
    target = {"POSITION": builder.add_accessor(posed.vertices - rest.vertices)}
    if rest.normals is not None:
        target["NORMAL"] = builder.add_accessor(posed.normals - rest.normals)
    return target

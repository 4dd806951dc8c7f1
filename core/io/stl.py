"""STL, text or binary. It stores unindexed triangles, so equal corners are welded."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from core.io import validation
from core.io.marks import GENERATED_TAG, PROVENANCE_DEFAULTS, apply_comments, get_provenance_masks
from core.io.materials import average_colors, sample_triangle_colors
from core.io.number_parsing import parse_floats
from core.mesh.mesh import Array, Mesh, get_finite_mask
from core.mesh.normals import compute_area_vectors, normalize_vectors

HEADER_BYTES = 80
FACET_DTYPE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
SOLID_LINE = re.compile(rb"(?m)^[ \t]*(?:end)?solid\b(?![^\r\n]*\bendloop\b)[^\r\n]*")
MARKS_TAG = "MARKS=1"
"""Header tag: each facet's attribute holds the provenance of its corners.

Viewers read the attribute as a colour of 5 bits a channel. So it is white, and provenance value
i clears bit 5 i + j where it differs from its default at corner j, which gives a slight tint.
"""
WHITE = 0x7FFF
COLOR_FLAG = 0x8000


def read_stl(path: Path) -> Mesh:
    content = path.read_bytes()
    declared_count = int.from_bytes(content[HEADER_BYTES : HEADER_BYTES + 4], "little")
    stored_count, remainder = divmod(len(content) - HEADER_BYTES - 4, FACET_DTYPE.itemsize)
    if stored_count < declared_count:
        text = content.lower()
        if b"endsolid" not in text[-1000:]:
            raise validation.ParseError(validation.INCOMPLETE_FILE_MESSAGE)
        text = SOLID_LINE.sub(b"", text)
        corners = parse_floats(b" ".join(re.findall(rb"\svertex((?:\s+\S+){3})", text)))
        if corners.size != 9 * text.count(b"endloop"):
            raise validation.ParseError(validation.INCOMPLETE_FILE_MESSAGE)
        first_line = content[:1000].lstrip().partition(b"\n")[0]
        return apply_comments(_weld_corners(corners), first_line.decode("latin-1"))
    if (
        stored_count > declared_count
        and not remainder
        and content[-FACET_DTYPE.itemsize :].strip(b"\0 ")
    ):
        raise validation.ParseError(
            f"it holds {stored_count:,} triangles, and its header says {declared_count:,}"
        )
    validation.check_mesh_size(polygon_count=declared_count)
    facets = np.frombuffer(content, FACET_DTYPE, declared_count, HEADER_BYTES + 4)
    mesh = _weld_corners(facets["corners"])
    header = content[:HEADER_BYTES].decode("latin-1")
    if MARKS_TAG in header:
        mesh = replace(mesh, values=_decode_provenance(mesh, facets["attribute"]))
    else:
        mesh = replace(mesh, colors=_decode_colors(mesh, facets["attribute"], header))
    return apply_comments(mesh, header)


def _weld_corners(corners: Array) -> Mesh:
    """Merge identical `corners` into vertices, numbered in order of first occurrence."""
    points = np.ascontiguousarray(corners.reshape(-1, 3)) + 0  # the sum turns -0 into 0
    keys = points.view(f"V{3 * points.itemsize}").ravel()
    _, first_indices, unique_indices = np.unique(keys, return_index=True, return_inverse=True)
    order = first_indices.argsort()
    vertices = points[first_indices[order]].astype(float)
    return Mesh(vertices, order.argsort()[unique_indices].reshape(-1, 3))


def _decode_provenance(mesh: Mesh, attributes: Array) -> dict[str, Array]:
    values = {}
    for index, (name, default) in enumerate(PROVENANCE_DEFAULTS.items()):
        differs = (attributes[:, None] >> (5 * index + np.arange(3)) & 1) == 0
        if differs.any():
            values[name] = np.full(len(mesh.vertices), default)
            values[name][mesh.triangles[differs]] = not default
    return values


def _decode_colors(mesh: Mesh, attributes: Array, header: str) -> Array | None:
    """Return vertex colours from the facet colours of Materialise Magics or VisCAM, if any."""
    has_flag = attributes & COLOR_FLAG > 0
    default_color = re.search("(?s)COLOR=(...)", header)
    if not (attributes.any() if default_color else has_flag.any()):
        return None
    colors = (attributes[:, None] >> np.array([0, 5, 10]) & 31) * 255 / 31
    if default_color:  # Magics: red is lowest, and the flag selects the header's colour
        colors[has_flag] = list(default_color[1].encode("latin-1"))
        samples = sample_triangle_colors(mesh.triangles, colors)
    else:  # VisCAM: blue is lowest, and the flag says that there is a colour
        samples = sample_triangle_colors(mesh.triangles[has_flag], colors[has_flag, ::-1])
    is_uniform_grey = np.ptp(samples[1]) == 0
    return None if is_uniform_grey else average_colors(len(mesh.vertices), [samples])


def serialize_stl(mesh: Mesh, comments: list[str]) -> bytes:
    """Return binary STL, without the triangles that have a corner that is not finite."""
    triangles = mesh.triangles[get_finite_mask(mesh.vertices)[mesh.triangles].all(axis=1)]
    facets = np.zeros(len(triangles), FACET_DTYPE)
    facets["normal"] = normalize_vectors(compute_area_vectors(mesh.vertices, triangles))
    facets["corners"] = mesh.vertices[triangles]
    note, *tags = comments
    masks = get_provenance_masks(mesh)
    if "generated" in masks and masks["generated"].all():
        del masks["generated"]  # GENERATED_TAG in the header covers every vertex
    cleared_bits = np.zeros(len(triangles), np.int64)
    for index, (name, default) in enumerate(PROVENANCE_DEFAULTS.items()):
        if name in masks:
            cleared_bits |= (masks[name][triangles] != default) @ (1 << 5 * index + np.arange(3))
    if cleared_bits.any():
        facets["attribute"] = WHITE ^ cleared_bits
        tags.append(MARKS_TAG)
    if GENERATED_TAG in note and not note.startswith(GENERATED_TAG):
        tags.append(GENERATED_TAG)  # the note may be truncated
    suffix = "".join(f" {tag}" for tag in tags).encode()
    header = (note.encode()[: HEADER_BYTES - len(suffix)] + suffix).ljust(HEADER_BYTES)
    return header + len(facets).to_bytes(4, "little") + facets.tobytes()

"""Read glTF 2.0 and GLB.

trimesh ignores sparse accessors, morph weights and triangle fans. VTK's reader lacks texture
transforms, and opens whatever path a file names.
"""

import json
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from core.io import validation
from core.io.glb_writer import GENERATOR
from core.io.gltf_document import GltfDocument, Json
from core.io.gltf_draco import decode_draco_primitives
from core.io.gltf_materials import BaseColor, load_base_colors
from core.io.gltf_scene import MeshInstance, list_instances
from core.io.marks import PROVENANCE_DEFAULTS, apply_comments
from core.io.materials import ColorSamples, Material, apply_materials
from core.io.polygons import triangulate_fans, triangulate_strips
from core.mesh.colors import convert_linear_to_srgb, convert_srgb_to_linear, sample_texture
from core.mesh.merge import merge_meshes
from core.mesh.mesh import Array, Mesh, Points, Triangles

TRIANGLES = 4
TRIANGLE_STRIP = 5
TRIANGLE_FAN = 6


@dataclass(frozen=True, eq=False)
class _Primitive:
    """A primitive of one mesh instance, with its morph targets applied."""

    document: GltfDocument
    instance: MeshInstance
    description: Json

    def read_attribute(self, name: str) -> Array | None:
        attributes = self.description["attributes"]
        if name not in attributes:
            return None
        values = self.document.read_accessor(attributes[name])
        if len(values) != self.get_vertex_count():
            raise validation.ParseError(
                f"its {name} attribute has {len(values):,} values; "
                f"expected {self.get_vertex_count():,}, as POSITION has"
            )
        targets = self.description.get("targets", [])
        for target, weight in zip(targets, self.instance.morph_weights, strict=False):
            if weight and name in target:
                values = values + float(weight) * self.document.read_accessor(target[name])
        return values

    def get_vertex_count(self) -> int:
        return self._get_element_count(self.description["attributes"]["POSITION"])

    def get_index_count(self) -> int:
        if "indices" in self.description:
            return self._get_element_count(self.description["indices"])
        return self.get_vertex_count()

    def get_vertex_key(self) -> tuple[int, str]:
        """Return a key that is equal for primitives that share their vertices."""
        attributes = self.description["attributes"]
        sources = [
            {name: index for name, index in attributes.items() if name.startswith(("JOI", "WEI"))},
            [table.get("POSITION") for table in (attributes, *self.description.get("targets", []))],
        ]
        return id(self.instance), json.dumps(sources, sort_keys=True)

    def _get_element_count(self, accessor_index: int) -> int:
        return abs(int(self.document.get_item("accessors", accessor_index)["count"]))


def read_gltf(path: Path) -> Mesh:
    """Join the meshes of the default scene in their rest pose, without rescaling."""
    document = GltfDocument(path)
    decode_draco_primitives(document)
    primitives = [
        _Primitive(document, instance, description)
        for instance in list_instances(document)
        for description in instance.primitives
    ]
    if not primitives:
        raise validation.ParseError("it has no vertices")
    keys = [primitive.get_vertex_key() for primitive in primitives]
    primitive_by_key = dict(zip(keys, primitives, strict=True))
    vertex_counts = [primitive.get_vertex_count() for primitive in primitive_by_key.values()]
    index_count = sum(primitive.get_index_count() for primitive in primitives)
    validation.check_mesh_size(sum(vertex_counts), index_count // 3)
    offset_by_key = dict(
        zip(primitive_by_key, np.cumsum([0, *vertex_counts]).tolist(), strict=False)
    )
    offsets = [offset_by_key[key] for key in keys]

    vertices = np.concatenate(
        [_read_positions(primitive) for primitive in primitive_by_key.values()]
    )
    if document.root["asset"].get("generator") == GENERATOR and len(set(keys)) == len(keys) > 1:
        # The parts of a head mix textures and vertex colors; this keeps the skin's texture.
        parts = [
            _build_mesh(document, [primitive], [0], part_vertices)
            for primitive, part_vertices in zip(
                primitives, np.split(vertices, offsets[1:]), strict=True
            )
        ]
        mesh = merge_meshes(parts, {})
    else:
        mesh = _build_mesh(document, primitives, offsets, vertices)
    values = {}
    for name, default in PROVENANCE_DEFAULTS.items():
        for primitive, offset in zip(primitives, offsets, strict=True):
            if (column := primitive.read_attribute(f"_{name.upper()}")) is not None:
                if name not in values:
                    values[name] = np.full(len(vertices), default)
                values[name][offset : offset + len(column)] = column[:, 0] > 0
    header = f"{_get_note(document.root['asset'])}\n{_get_scene_note(document)}"
    return apply_comments(replace(mesh, values=values), header)


def _get_note(item: Json) -> str:
    extras = item.get("extras")
    return str(extras.get("note", "")) if isinstance(extras, dict) else ""


def _get_scene_note(document: GltfDocument) -> str:
    """Return the note of a GLB from Face Studio 0.1.0, which stored it in the scene."""
    return "\n".join(map(_get_note, document.root.get("scenes", [])))


def _read_positions(primitive: _Primitive) -> Points:
    positions = primitive.read_attribute("POSITION")
    assert positions is not None
    matrix = primitive.instance.matrix
    joint_matrices = primitive.instance.joint_matrices
    attributes = primitive.description["attributes"]
    if joint_matrices is None or "JOINTS_0" not in attributes:
        if np.array_equal(matrix, np.eye(4)):
            return positions.astype(float)
        return positions @ matrix[:3, :3].T + matrix[:3, 3]
    skinned = np.zeros(positions.shape)
    for index in takewhile(lambda index: f"JOINTS_{index}" in attributes, count()):
        joints = primitive.read_attribute(f"JOINTS_{index}")
        weights = primitive.read_attribute(f"WEIGHTS_{index}")
        assert joints is not None
        assert weights is not None
        for joint, weight in zip(joints.T, weights.T, strict=True):
            transformed = np.einsum("vij,vj->vi", joint_matrices[joint, :3, :3], positions)
            skinned += weight[:, None] * (transformed + joint_matrices[joint, :3, 3])
    return skinned


def _read_triangles(primitive: _Primitive) -> Triangles:
    """Return indices into the primitive's own vertices. Points and lines have no triangles."""
    description = primitive.description
    mode = description.get("mode", TRIANGLES)
    if mode not in range(TRIANGLE_FAN + 1):
        raise validation.ParseError(
            f"it has a primitive of mode {mode}, which glTF does not define"
        )
    if mode < TRIANGLES:
        return np.zeros((0, 3), np.int64)
    if "indices" in description:
        indices = primitive.document.read_accessor(description["indices"])[:, 0].astype(np.int64)
        validation.check_vertex_indices(indices, primitive.get_vertex_count())
    else:
        indices = np.arange(primitive.get_vertex_count())
    if mode == TRIANGLE_STRIP:
        triangles = triangulate_strips(indices, np.array([len(indices)]))
    elif mode == TRIANGLE_FAN:
        triangles = indices[triangulate_fans(np.array([len(indices)]))]
    elif len(indices) % 3:
        raise validation.ParseError(
            f"it has a triangle list of {len(indices):,} vertices; expected a multiple of 3"
        )
    else:
        triangles = indices.reshape(-1, 3)
    is_mirrored = np.linalg.det(primitive.instance.matrix) < 0
    return triangles[:, [0, 2, 1]] if is_mirrored else triangles


def _read_uv(primitive: _Primitive, base_color: BaseColor) -> Array | None:
    """Return transformed (V, 2) texture coordinates, or None for an untextured primitive."""
    if base_color.image is None:
        return None
    uv = primitive.read_attribute(base_color.get_uv_attribute())
    return None if uv is None else base_color.transform_uv(uv)


def _build_mesh(
    document: GltfDocument, primitives: list[_Primitive], offsets: list[int], vertices: Points
) -> Mesh:
    """Return the triangles of `primitives`, coloured by factor x texture x COLOR_0."""
    material_ids = [primitive.description.get("material") for primitive in primitives]
    base_colors = load_base_colors(document, {item for item in material_ids if item is not None})
    has_images = any(base_color.image is not None for base_color in base_colors.values())
    # Face Studio 0.1.0 wrote sRGB bytes, where glTF asks for linear values.
    has_srgb_colors = _get_scene_note(document).startswith("Face Studio")
    triangle_blocks: list[Triangles] = []
    uv_blocks: list[Array] = []
    materials: list[Material] = []
    samples: list[ColorSamples] = []
    for primitive, offset, material_id in zip(primitives, offsets, material_ids, strict=True):
        base_color = BaseColor() if material_id is None else base_colors[material_id]
        triangles = _read_triangles(primitive)
        triangle_blocks.append(triangles + offset)
        uv = _read_uv(primitive, base_color)
        if has_images:
            uv_blocks.append(np.zeros((len(triangles), 3, 2)) if uv is None else uv[triangles])
        colors = primitive.read_attribute("COLOR_0")
        if colors is not None:
            # Only normalized integers are valid here, but some exporters omit the flag.
            scale = 1 if colors.dtype.kind == "f" else np.iinfo(colors.dtype).max
            colors = colors[:, :3] / scale
            colors = convert_srgb_to_linear(255 * colors) if has_srgb_colors else colors
        if len(triangles) and (colors is None or (uv is not None and (colors == 1).all())):
            image = None if uv is None else base_color.image
            materials.append(Material(image, base_color.compute_srgb_color()))
            continue
        materials.append(Material())
        if colors is None and uv is None and len(set(base_color.factor or ())) < 2:
            continue
        linear_colors = np.ones((primitive.get_vertex_count(), 3)) if colors is None else colors
        if uv is not None and base_color.image is not None:
            texels = sample_texture(base_color.image, uv)
            linear_colors = linear_colors * convert_srgb_to_linear(texels)
        elif base_color.factor:
            linear_colors = linear_colors * base_color.factor
        is_shared = len(triangles) and offsets.count(offset) > 1
        indices = np.unique(triangles) if is_shared else np.arange(len(linear_colors))
        samples.append((indices + offset, convert_linear_to_srgb(linear_colors[indices])))
    return apply_materials(
        vertices,
        np.concatenate(triangle_blocks),
        materials,
        np.arange(len(primitives)).repeat(list(map(len, triangle_blocks))),
        np.concatenate(uv_blocks) if has_images else None,
        samples,
    )

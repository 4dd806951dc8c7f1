"""The node hierarchy of glTF 2.0: which meshes are shown, and where (sections 3.5 and 3.7.3)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from core.io import validation
from core.io.gltf_document import GltfDocument, Json
from core.mesh.mesh import Array

MAX_PRIMITIVES = 20_000


@dataclass(frozen=True, eq=False)
class MeshInstance:
    primitives: list[Json]
    matrix: Array
    """(4, 4), from the mesh's coordinates to the scene's."""
    morph_weights: list[float]
    joint_matrices: Array | None = None
    """(J, 4, 4) for a skinned mesh, where they replace `matrix`."""


def list_instances(document: GltfDocument) -> list[MeshInstance]:
    """Return the visible meshes of the default scene, depth first in the order of the file."""
    nodes = document.root.get("nodes", [])
    if not nodes:  # a library of meshes, without a scene
        nodes = [{"mesh": index} for index in range(len(document.root.get("meshes", [])))]
    children = {child for node in nodes for child in node.get("children", [])}
    roots = [index for index in range(len(nodes)) if index not in children]
    matrices = _compute_world_matrices(nodes, roots)
    if document.root.get("scenes"):
        roots = document.get_item("scenes", document.root.get("scene", 0)).get("nodes", [])
    instances = []
    primitive_count = 0
    pending = roots[::-1]
    while pending:
        index = pending.pop()
        node = nodes[index]
        if not node.get("extensions", {}).get("KHR_node_visibility", {}).get("visible", True):
            continue
        pending += node.get("children", [])[::-1]
        primitive_count += "mesh" not in node
        validation.check_limit(primitive_count, "nodes and primitives", MAX_PRIMITIVES)
        for instance in _instantiate_mesh(document, node, matrices[index], matrices):
            primitive_count += max(1, len(instance.primitives))
            validation.check_limit(primitive_count, "nodes and primitives", MAX_PRIMITIVES)
            instances.append(instance)
    return instances


def _compute_world_matrices(nodes: list[Json], roots: list[int]) -> dict[int, Array]:
    validation.check_limit(len(nodes), "nodes and primitives", MAX_PRIMITIVES)
    matrices: dict[int, Array] = {}
    pending = [(index, np.eye(4)) for index in roots]
    while pending:
        index, parent_matrix = pending.pop()
        if index in matrices:
            raise validation.ParseError(f"its node {index} has more than one parent")
        matrices[index] = parent_matrix @ _build_local_matrix(nodes[index])
        pending += [(child, matrices[index]) for child in nodes[index].get("children", [])]
    return matrices


def _build_local_matrix(node: Json) -> Array:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    matrix = np.eye(4)
    if "rotation" in node:
        matrix[:3, :3] = Rotation.from_quat(node["rotation"]).as_matrix()
    matrix[:3, :3] *= node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix


def _instantiate_mesh(
    document: GltfDocument, node: Json, matrix: Array, matrices: dict[int, Array]
) -> Iterator[MeshInstance]:
    if "mesh" not in node:
        return
    mesh = document.get_item("meshes", node["mesh"])
    primitives = [item for item in mesh["primitives"] if "POSITION" in item["attributes"]]
    weights = node.get("weights") or mesh.get("weights", [])
    if "skin" in node:
        skin = document.get_item("skins", node["skin"])
        validation.check_limit(len(skin["joints"]), "joints", MAX_PRIMITIVES)
        joint_matrices = np.array([matrices[joint] for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            inverses = document.read_accessor(skin["inverseBindMatrices"])[: len(joint_matrices)]
            joint_matrices = joint_matrices @ inverses.reshape(-1, 4, 4).mT
        yield MeshInstance(primitives, matrix, weights, joint_matrices)
    elif instancing := node.get("extensions", {}).get("EXT_mesh_gpu_instancing"):
        columns = {
            name.lower(): document.read_accessor(accessor)
            for name, accessor in instancing["attributes"].items()
        }
        for row in zip(*columns.values(), strict=True):
            local_matrix = _build_local_matrix(dict(zip(columns, row, strict=True)))
            yield MeshInstance(primitives, matrix @ local_matrix, weights)
    else:
        yield MeshInstance(primitives, matrix, weights)

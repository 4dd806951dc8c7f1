"""The glTF reader and writer against the glTF 2.0 specification."""

import DracoPy
import numpy as np
import pytest
import trimesh

from core.errors import BadFileError, StudioError
from core.io.meshes import read_mesh, write_mesh
from core.mesh.colors import compute_vertex_colors
from core.mesh.mesh import Mesh
from core.mesh.normals import compute_area_vectors
from tests.support.gltf_files import GltfFile, read_glb_attribute

TRIANGLE = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]])
SQUARE = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
RED = [255, 0, 0]
GREEN = [0, 255, 0]
BLUE = [0, 0, 255]
WHITE = [255, 255, 255]
PIXELS = [[RED, GREEN], [BLUE, WHITE]]
TEXEL_CENTERS = np.array([[0.25, 0.25], [0.75, 0.25], [0.25, 0.75]])
LINEAR_128 = 0.2159


@pytest.fixture
def gltf():
    return GltfFile()


@pytest.fixture
def read_gltf(gltf, tmp_path):
    return lambda: read_mesh(gltf.write_file(tmp_path))


def build_primitive(gltf, positions=TRIANGLE, material=None, **attributes):
    attributes["POSITION"] = positions
    primitive = {"attributes": {name: gltf.add_accessor(rows) for name, rows in attributes.items()}}
    if material is not None:
        primitive["material"] = gltf.add_item("materials", **material)
    return primitive


def build_material(**inputs):
    return {"pbrMetallicRoughness": inputs}


def test_nodes_are_transformed_and_concatenated_depth_first(gltf, read_gltf):
    primitive = build_primitive(gltf)
    rotation_90_degrees = [0, 0, 0.5**0.5, 0.5**0.5]
    gltf.add_mesh_node(primitive, children=[2], translation=[5, 0, 0])
    gltf.add_mesh_node(primitive, matrix=[1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 7, 1])
    gltf.add_mesh_node(primitive, rotation=rotation_90_degrees, scale=[2, 3, 1])
    gltf.add_mesh_node(primitive)
    gltf.add_mesh_node(primitive, extensions={"KHR_node_visibility": {"visible": False}})
    gltf.add_item("scenes", nodes=[3])
    gltf.root["scene"] = gltf.add_item("scenes", nodes=[0, 1, 4])
    child_vertices = [[5, 0, 0], [5, 2, 0], [2, 0, 0]]
    expected = [*np.add(TRIANGLE, [5, 0, 0]), *child_vertices, *np.add(TRIANGLE, [0, 0, 7])]
    assert np.allclose(read_gltf().vertices, expected)


def test_negative_scale_preserves_normal_direction(gltf, read_gltf):
    gltf.add_mesh_node(build_primitive(gltf), scale=[-1, 1, 1])
    mesh = read_gltf()
    assert compute_area_vectors(mesh.vertices, mesh.triangles)[0, 2] > 0


def test_primitives_share_the_vertices_of_one_accessor(gltf, read_gltf):
    primitive = build_primitive(gltf, SQUARE)
    triangles = [[0, 1, 2], [0, 2, 3]]
    gltf.add_mesh_node(
        *(primitive | {"indices": gltf.add_accessor(row, "uint8")} for row in triangles)
    )
    mesh = read_gltf()
    assert mesh.vertices.tolist() == SQUARE
    assert mesh.triangles.tolist() == triangles


@pytest.mark.parametrize(
    ("mode", "indices", "expected"),
    [
        (0, [0, 1, 2, 3], []),
        (3, [0, 1, 2], []),
        (5, [1, 2, 0, 3], [0.5] * 2),
        (6, range(4), [0.5] * 2),
    ],
)
def test_primitive_modes_preserve_vertices(gltf, read_gltf, mode, indices, expected):
    options = {"mode": mode, "indices": gltf.add_accessor(indices, "uint16")}
    gltf.add_mesh_node(build_primitive(gltf, SQUARE) | options)
    mesh = read_gltf()
    assert mesh.vertices.tolist() == SQUARE
    assert compute_area_vectors(mesh.vertices, mesh.triangles)[:, 2].tolist() == expected


@pytest.mark.parametrize("has_view", [True, False])
def test_sparse_values_are_substituted(gltf, read_gltf, has_view):
    gltf.add_mesh_node(build_primitive(gltf))
    accessor = gltf.root["accessors"][0]
    accessor["sparse"] = {
        "count": 1,
        "indices": {"bufferView": gltf.add_view([2], "uint16"), "componentType": 5123},
        "values": {"bufferView": gltf.add_view([0, 1, 5], "float32")},
    }
    if not has_view:
        del accessor["bufferView"]
    assert read_gltf().vertices.tolist() == [[0, 0, 0], [int(has_view), 0, 0], [0, 1, 5]]


def test_normalized_positions_are_read_through_their_stride(gltf, read_gltf):
    view = gltf.add_view([[0, 0, 0, 9], [32767, 0, 0, 9], [0, -32768, 0, 9]], "int16", byteStride=8)
    positions = gltf.add_accessor(TRIANGLE, "int16", bufferView=view, normalized=True)
    gltf.add_mesh_node({"attributes": {"POSITION": positions}})
    gltf.root["extensionsRequired"] = ["KHR_mesh_quantization"]
    assert read_gltf().vertices.tolist() == [[0, 0, 0], [1, 0, 0], [0, -1, 0]]


@pytest.mark.parametrize(("node", "expected_z"), [({}, 2), ({"weights": [0.25]}, 1)])
def test_default_morph_weights_are_applied(gltf, read_gltf, node, expected_z):
    targets = [{"POSITION": gltf.add_accessor([[0, 0, 4]] * 3)}]
    gltf.add_mesh_node(build_primitive(gltf) | {"targets": targets}, **node)
    gltf.root["meshes"][0]["weights"] = [0.5]
    assert read_gltf().vertices[:, 2].tolist() == [expected_z] * 3


def test_skin_replaces_the_node_transform(gltf, read_gltf):
    primitive = build_primitive(gltf, WEIGHTS_0=[[1, 0, 0, 0], [0.5, 0.5, 0, 0], [0, 1, 0, 0]])
    primitive["attributes"]["JOINTS_0"] = gltf.add_accessor([[0, 1, 0, 0]] * 3, "uint8")
    joints = [gltf.add_item("nodes"), gltf.add_item("nodes", translation=[0, 0, 6])]
    inverses = np.tile(np.eye(4).ravel(), (2, 1))
    inverses[1, 14] = -2
    skin = gltf.add_item("skins", joints=joints, inverseBindMatrices=gltf.add_accessor(inverses))
    gltf.add_mesh_node(primitive, skin=skin, translation=[9, 9, 9])
    assert read_gltf().vertices.tolist() == [[0, 0, 0], [1, 0, 2], [0, 1, 4]]


def test_gpu_instances_are_expanded(gltf, read_gltf):
    attributes = {"TRANSLATION": gltf.add_accessor([[0, 0, 1], [0, 0, 2]])}
    extensions = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    gltf.add_mesh_node(build_primitive(gltf), extensions=extensions)
    assert read_gltf().vertices[:, 2].tolist() == [1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize("name", ["EXT_meshopt_compression", "KHR_texture_basisu", "A_b"])
def test_unsupported_required_extension_is_named_in_error(gltf, read_gltf, name):
    gltf.add_mesh_node(build_primitive(gltf))
    gltf.root["extensionsRequired"] = [name]
    with pytest.raises(BadFileError, match=name):
        read_gltf()


def test_node_cycle_is_rejected(gltf, read_gltf):
    gltf.add_mesh_node(build_primitive(gltf), children=[1])
    gltf.add_item("nodes", children=[1])
    with pytest.raises(BadFileError, match="more than one parent"):
        read_gltf()


@pytest.mark.parametrize(
    ("material", "color", "expected"),
    [
        (None, [LINEAR_128, 0, 1], [128, 0, 255]),
        ({}, [LINEAR_128, 0, 1, 0.5], [128, 0, 255]),
        (build_material(baseColorFactor=[LINEAR_128, 1, 0, 1]), [1, 1, 1], [128, 255, 0]),
        (build_material(baseColorFactor=[LINEAR_128, 1, 0, 1]), None, [128, 255, 0]),
    ],
)
def test_colors_are_linear_and_multiplied(gltf, read_gltf, material, color, expected):
    attributes = {"COLOR_0": [color] * 3} if color else {}
    gltf.add_mesh_node(build_primitive(gltf, material=material, **attributes))
    assert read_gltf().colors.tolist() == [expected] * 3


def test_texture_is_multiplied_by_the_factor_and_the_vertex_colors(gltf, read_gltf):
    texture = {"index": gltf.add_texture(PIXELS)}
    material = build_material(baseColorTexture=texture, baseColorFactor=[LINEAR_128, 1, 1, 1])
    primitive = build_primitive(gltf, material=material, TEXCOORD_0=TEXEL_CENTERS)
    gltf.add_mesh_node(primitive)
    assert read_gltf().texture.image[0].tolist() == [[128, 0, 0], GREEN]
    primitive["attributes"]["COLOR_0"] = gltf.add_accessor([[1, LINEAR_128, 1]] * 3)
    assert compute_vertex_colors(read_gltf()).tolist() == [[128, 0, 0], [0, 128, 0], BLUE]


@pytest.mark.parametrize(
    ("uv", "transform", "sampler"),
    [
        (TEXEL_CENTERS, {}, {}),
        (TEXEL_CENTERS / 2 - 0.1, {"offset": [0.2, 0.2], "scale": [2, 2]}, {}),
        (TEXEL_CENTERS[:, ::-1] * [-1, 1], {"rotation": np.pi / 2}, {}),
        (np.add(TEXEL_CENTERS, [[0, 0], [1, 0], [0, -2]]), {}, {}),
        (TEXEL_CENTERS * 6 - 2, {}, {"wrapS": 33071, "wrapT": 33071}),
        (2 - TEXEL_CENTERS, {}, {"wrapS": 33648, "wrapT": 33648}),
    ],
)
def test_texture_set_transform_and_wrap_modes_are_applied(gltf, read_gltf, uv, transform, sampler):
    texture = {
        "index": gltf.add_texture(PIXELS, **sampler),
        "texCoord": 1,
        "extensions": {"KHR_texture_transform": transform},
    }
    material = build_material(baseColorTexture=texture)
    gltf.add_mesh_node(build_primitive(gltf, material=material, TEXCOORD_0=0 * uv, TEXCOORD_1=uv))
    assert compute_vertex_colors(read_gltf()).tolist() == [RED, GREEN, BLUE]


@pytest.mark.parametrize("material_type", ["specular", "emissive"])
def test_specular_and_emissive_textures_provide_base_color(gltf, read_gltf, material_type):
    texture = {"index": gltf.add_texture(PIXELS)}
    materials = {
        "specular": {
            "extensions": {"KHR_materials_pbrSpecularGlossiness": {"diffuseTexture": texture}}
        },
        "emissive": build_material(baseColorFactor=[0, 0, 0, 1])
        | {"emissiveFactor": [1, 1, 1], "emissiveTexture": texture},
    }
    gltf.add_mesh_node(
        build_primitive(gltf, material=materials[material_type], TEXCOORD_0=TEXEL_CENTERS)
    )
    assert compute_vertex_colors(read_gltf()).tolist() == [RED, GREEN, BLUE]


@pytest.mark.parametrize(
    "options",
    [{"COLOR_0": [[0, 1, 0]] * 3}, {"material": build_material(baseColorFactor=[0, 1, 0, 1])}],
)
def test_mixed_textured_and_untextured_primitives_preserve_colors(gltf, read_gltf, options):
    material = build_material(baseColorTexture={"index": gltf.add_texture(PIXELS)})
    textured = build_primitive(gltf, material=material, TEXCOORD_0=TEXEL_CENTERS)
    gltf.add_mesh_node(textured, build_primitive(gltf, **options))
    assert compute_vertex_colors(read_gltf()).tolist() == [RED, GREEN, BLUE, GREEN, GREEN, GREEN]


def test_written_glb_has_linear_colors_and_loads_in_trimesh(tmp_path):
    path = tmp_path / "a.glb"
    write_mesh(path, Mesh(TRIANGLE, np.array([[0, 1, 2]]), np.full((3, 3), 128, np.uint8)))
    assert np.allclose(read_glb_attribute(path, "COLOR_0"), LINEAR_128, atol=1e-4)
    assert np.array_equal(trimesh.load_mesh(path, process=False).triangles, [TRIANGLE])


def test_glb_round_trip_preserves_colors_and_large_coordinates(tmp_path, rng):
    colors = np.arange(256, dtype=np.uint8)[:, None].repeat(3, axis=1)
    cloud = Mesh(1e7 + rng.random((256, 3)), np.zeros((0, 3), np.int64), colors)
    write_mesh(tmp_path / "a.glb", cloud)
    actual = read_mesh(tmp_path / "a.glb")
    assert np.abs(actual.vertices - cloud.vertices).max() < 1e-6
    assert np.array_equal(actual.colors, colors)


def test_glb_writer_rejects_non_finite_vertex(tmp_path):
    mesh = Mesh(np.vstack([TRIANGLE, [np.nan] * 3]), np.array([[0, 1, 2]]))
    with pytest.raises(StudioError, match="not finite, and the mesh has 1"):
        write_mesh(tmp_path / "a.glb", mesh)
    assert not list(tmp_path.iterdir())


def test_legacy_glb_preserves_srgb_colors_and_generated_tag(tmp_path):
    surface = trimesh.Trimesh(TRIANGLE, [[0, 1, 2]], vertex_colors=[[200, 150, 120]] * 3)
    note = "Face Studio generated surface: a model's output, not a scan"
    trimesh.Scene(surface, metadata={"note": note}).export(tmp_path / "a.glb")
    mesh = read_mesh(tmp_path / "a.glb")
    assert mesh.colors.tolist() == [[200, 150, 120]] * 3
    assert mesh.values["generated"].all()


def add_draco_primitive(gltf, content, vertex_count):
    """Add a textured primitive whose attributes 0 and 1 in `content` are uv and positions."""
    accessors = {
        name: gltf.add_item("accessors", count=vertex_count, componentType=5126, type=value_type)
        for name, value_type in (("POSITION", "VEC3"), ("TEXCOORD_0", "VEC2"))
    }
    extension = {
        "bufferView": gltf.add_view(list(content), "uint8"),
        "attributes": {"TEXCOORD_0": 0, "POSITION": 1},
    }
    texture = {"index": gltf.add_texture([[[255, 0, 0]], [[0, 0, 255]]])}
    material = gltf.add_item("materials", pbrMetallicRoughness={"baseColorTexture": texture})
    extensions = {"KHR_draco_mesh_compression": extension}
    primitive = {"attributes": accessors, "material": material, "extensions": extensions}
    gltf.add_mesh_node(primitive, translation=[0, 0, 5])
    gltf.root["extensionsRequired"] = list(extensions)


@pytest.mark.parametrize("preserve_order", [True, False])
def test_draco_primitive_is_decoded_with_texture_and_transform(gltf, read_gltf, preserve_order):
    points = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], np.float32)
    triangles = np.array([[0, 1, 2], [0, 2, 3]])
    content = DracoPy.encode(
        points, triangles, tex_coord=points[:, :2].astype(float), preserve_order=preserve_order
    )
    add_draco_primitive(gltf, content, 3)  # Exporters declare the count from before compression.
    mesh = read_gltf()
    assert sorted(mesh.vertices.round(3).tolist()) == sorted(np.add(points, [0, 0, 5]).tolist())
    if preserve_order:
        assert np.allclose(mesh.vertices[:, :2], points[:, :2])
    corners = mesh.vertices[mesh.triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    assert np.allclose(normals, [[0, 0, 1]] * 2)
    assert np.allclose(mesh.texture.corner_uv, corners[..., :2] * [1, -1] + [0, 1])


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"DRACO\2\2\1\1\0\0\0\xff\xff\xff\x7f\1", "limit of 10,000,000 vertices"),
        (b"DRACO\2\2\1\0\0\0\xff\xff\xff\x7f\1", "limit of 20,000,000 faces"),
        (b"not Draco data", "damaged"),
    ],
)
def test_invalid_draco_data_is_rejected(gltf, read_gltf, content, expected_message):
    add_draco_primitive(gltf, content, 3)
    with pytest.raises(BadFileError, match=expected_message):
        read_gltf()

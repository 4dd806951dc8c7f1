import numpy as np
import pytest

from core.errors import BadFileError
from core.io.meshes import read_mesh
from tests.support.archives import encode_png, write_archive

POINTS = np.array([[0, 0, 0], [1, 0, 0], [1, 2, 0], [0, 2, 0]])
QUAD = """
    point3f[] points = [(0, 0, 0), (1, 0, 0), (1, 2, 0), (0, 2, 0)]
    int[] faceVertexCounts = [4]
    int[] faceVertexIndices = [0, 1, 2, 3]
"""
TEXTURED_QUAD = """
def Mesh "scan" (prepend apiSchemas = ["MaterialBindingAPI"]) {
    QUAD
    rel material:binding = </skin>
    texCoord2f[] primvars:map = [(0, 1), (1, 1), (1, 0), (0, 0)] (interpolation = "faceVarying")
    int[] primvars:map:indices = [3, 2, 1, 0]
}
def Material "skin" {
    token outputs:surface.connect = </skin/surface.outputs:surface>
    def Shader "surface" {
        uniform token info:id = "UsdPreviewSurface"
        color3f inputs:diffuseColor.connect = </skin/texture.outputs:rgb>
        token outputs:surface
    }
    def Shader "texture" {
        uniform token info:id = "UsdUVTexture"
        asset inputs:file = @IMAGE@
        float2 inputs:st.connect = </skin/transform.outputs:result>
        float3 outputs:rgb
    }
    def Shader "transform" {
        uniform token info:id = "UsdTransform2d"
        float2 inputs:in.connect = </skin/reader.outputs:result>
        float2 inputs:scale = (0.5, 0.25)
        float inputs:rotation = 90
        float2 inputs:translation = (0.5, 0.25)
        float2 outputs:result
    }
    def Shader "reader" {
        uniform token info:id = "UsdPrimvarReader_float2"
        string inputs:varname = "map"
        float2 outputs:result
    }
}
"""
PIXELS = [[[255, 0, 0]], [[0, 0, 255]]]


@pytest.fixture
def read_usdz(tmp_path):
    def read_stage(prims, metadata="", members=None):
        layer = f"#usda 1.0\n(\n{metadata}\n)\n{prims}\n".replace("QUAD", QUAD)
        members = {"scan.usda": layer, **(members or {})}
        return read_mesh(write_archive(tmp_path / "scan.usdz", members))

    return read_stage


@pytest.mark.parametrize(
    ("metadata", "expected_vertices"),
    [
        ("", POINTS),
        ("metersPerUnit = 1", POINTS),
        ("metersPerUnit = 0.0254", 25.4 * POINTS),
        ('upAxis = "Z"', POINTS[:, [0, 2, 1]] * [1, 1, -1]),
    ],
)
def test_stage_unit_and_up_axis_are_applied(read_usdz, metadata, expected_vertices):
    mesh = read_usdz('def Mesh "scan" {QUAD}', metadata)
    assert np.allclose(mesh.vertices, expected_vertices)
    assert mesh.triangles.tolist() == [[0, 1, 2], [0, 2, 3]]


def test_visible_meshes_are_joined_with_transforms_and_winding(read_usdz):
    mesh = read_usdz("""
        def Xform "root" {
            double3 xformOp:translate = (0, 0, 5)
            float3 xformOp:scale = (-2, 1, 1)
            uniform token[] xformOpOrder = ["xformOp:translate", "xformOp:scale"]
            def Mesh "mirrored" {QUAD}
        }
        def Mesh "hidden" {QUAD token visibility = "invisible"
        }
        def Mesh "proxy" {QUAD uniform token purpose = "proxy"
        }
        def Mesh "left" {QUAD uniform token orientation = "leftHanded"
        }
    """)
    assert np.allclose(mesh.vertices, [*(POINTS * [-2, 1, 1] + [0, 0, 5]), *POINTS])
    assert mesh.triangles.tolist() == [[0, 2, 1], [0, 3, 2], [4, 6, 5], [4, 7, 6]]


def test_texture_uses_indexed_primvar_and_transform(read_usdz):
    prims = TEXTURED_QUAD.replace("IMAGE", "0/skin.png")
    mesh = read_usdz(prims, members={"0/skin.png": encode_png(PIXELS)})
    assert mesh.texture.image.tolist() == PIXELS
    expected_uv = np.array([[0.5, 0.25], [0.5, 0.75], [0.25, 0.75], [0.25, 0.25]])
    assert np.allclose(mesh.texture.corner_uv, expected_uv[mesh.triangles])


@pytest.mark.parametrize("prim_type", ["Mesh", "Points"])
def test_display_colors_are_converted_to_srgb(read_usdz, prim_type):
    geometry = QUAD if prim_type == "Mesh" else QUAD.partition("int[] face")[0]
    mesh = read_usdz(f"""
        def {prim_type} "scan" {{{geometry}
            color3f[] primvars:displayColor = [(1, 0, 0), (0, 0.5, 0), (0, 0, 1), (0, 0, 0)] (
                interpolation = "vertex"
            )
        }}
    """)
    assert mesh.colors.tolist() == [[255, 0, 0], [0, 188, 0], [0, 0, 255], [0, 0, 0]]


def test_layers_and_textures_are_opened_only_within_the_package(read_usdz, tmp_path):
    layer = f'#usda 1.0\ndef Mesh "scan" {{{QUAD}}}\n'
    prims = 'def "instance" (references = @PATH@</scan>) {}'
    mesh = read_usdz(prims.replace("PATH", "parts/a.usda"), members={"parts/a.usda": layer})
    assert np.allclose(mesh.vertices, POINTS)
    (tmp_path / "outside.usda").write_text(layer)
    with pytest.raises(BadFileError, match="not a layer in the package"):
        read_usdz(prims.replace("PATH", str(tmp_path / "outside.usda")))
    (tmp_path / "outside.png").write_bytes(encode_png(PIXELS))
    assert read_usdz(TEXTURED_QUAD.replace("IMAGE", str(tmp_path / "outside.png"))).texture is None


@pytest.mark.parametrize(
    ("prims", "expected_message"),
    [
        ('def Sphere "ball" {}', "has a Sphere"),
        ('def Xform "empty" {}', "no vertices"),
        (f'def Mesh "scan" {{{QUAD.replace("[4]", "[3]")}}}', "4 faceVertexIndices; expected 3"),
        (f'def Mesh "scan" {{{QUAD.replace("2, 3]", "2, 9]")}}}', "vertex index outside"),
        ("def {", "damaged"),
    ],
)
def test_invalid_stage_is_rejected(read_usdz, prims, expected_message):
    with pytest.raises(BadFileError, match=expected_message):
        read_usdz(prims)

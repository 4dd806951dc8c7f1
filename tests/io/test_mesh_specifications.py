"""Geometry, vertex order and colour as specified by OBJ, MTL, PLY, VRML, OFF, XYZ, STL and VTK."""

import struct

import numpy as np
import pytest
from PIL import Image

from core.errors import BadFileError
from core.io.meshes import read_mesh
from core.mesh.colors import compute_vertex_colors
from core.mesh.normals import compute_area_vectors

TRIANGLE = [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
VERTEX_ROWS = "0 0 0\n1 0 0\n0 1 0\n"
RED = [255, 0, 0]
GREEN = [0, 255, 0]
BLUE = [0, 0, 255]
SKIN = [204, 153, 102]
PRIMARIES = [RED, GREEN, BLUE]
UV = ".25 .75, .75 .75, .25 .25"


def format_rows(prefix="", suffixes=("",) * 3):
    rows = zip(VERTEX_ROWS.splitlines(), suffixes, strict=True)
    return "".join(f"{prefix}{row} {suffix}\n" for row, suffix in rows)


def format_obj(libraries="a.mtl", uv=UV):
    uv_lines = "".join(f"vt {pair}\n" for pair in uv.split(","))
    return f"mtllib {libraries}\n{format_rows('v ')}{uv_lines}usemtl skin\nf 1/1 2/2 3/3\n"


def format_ply(vertex_header="", vertex_cells="", face_header="", face_cells="", comment=""):
    return (
        f"ply\nformat ascii 1.0\ncomment {comment}\nelement vertex 3\nproperty float x\n"
        f"property float y\nproperty float z\n{vertex_header}element face 1\n"
        f"property list uchar int vertex_indices\n{face_header}end_header\n"
        f"{format_rows(suffixes=[vertex_cells] * 3)}3 0 1 2 {face_cells}\n"
    )


def format_color_properties(type_name):
    return "".join(f"property {type_name} {name}\n" for name in ("red", "green", "blue"))


def format_shape(fields="", appearance="", points=VERTEX_ROWS, indices="0 1 2 -1"):
    return (
        f"Shape {{ appearance Appearance {{ {appearance} }} geometry IndexedFaceSet {{ "
        f"coord Coordinate {{ point [{points}] }} coordIndex [{indices}] {fields} }} }}"
    )


def format_vrml(*nodes):
    return "\n".join(["#VRML V2.0 utf8", *nodes])


def pack_stl(header=b"", attribute=0, count=1):
    facet = struct.pack("<12fH", 0, 0, 1, *np.ravel(TRIANGLE), attribute)
    return header.ljust(80) + struct.pack("<I", count) + facet


VTK_HEADER = (
    f"# vtk DataFile Version 3.0\nx\nASCII\nDATASET POLYDATA\nPOINTS 3 float\n{VERTEX_ROWS}"
)
VTK = f"{VTK_HEADER}POLYGONS 1 4\n3 0 1 2\n"
OBJ = format_rows("v ") + "f 1 2 3\n"
OTHER_SHAPE = format_shape(points="5 5 5, 6 5 5, 5 6 5")
IMAGE = 'texture ImageTexture { url ["gone.png" "skin.png"] }'
TEXTURE_COORDINATES = f"texCoord TextureCoordinate {{ point [{UV}] }}"
PALETTE = "color Color { color [0 0 1, 0 1 0, 1 0 0, .8 .6 .4] }"


@pytest.fixture
def read_files(tmp_path):
    """Return a function that writes files by name beside two textures, and reads the first."""

    def read_first_file(files):
        (tmp_path / "materials").mkdir(exist_ok=True)
        image = Image.fromarray(np.array([[RED, GREEN], [BLUE, SKIN]], np.uint8))
        image.save(tmp_path / "skin.png")
        image.save(tmp_path / "materials/inner.png")
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_mesh(tmp_path / next(iter(files)))

    return read_first_file


TRIANGLE_FILES = {
    "comment_backslash.obj": "# Source: C:\\scans\\\n" + OBJ,
    "name_backslash.obj": "o C:\\scans\\\r\n" + OBJ,
    "trailing_comment_backslash.obj": OBJ.replace("\n", "# a\\\n", 1),
    "continued.obj": OBJ.replace("f 1", "f \\ \n1"),
    "weights.obj": format_rows("v ", "111") + "l 1 2\nf 1 2 3",
    "end_header_in_comment.ply": format_ply(comment="up to end_header"),
    "carriage_returns.ply": format_ply().replace("\n", "\r"),
    "nulls.wrl": format_vrml(format_shape("color NULL texCoordIndex []", "texture NULL")),
    "hexadecimal.wrl": format_vrml(format_shape(indices="0x0 1 # corner\n 0X2")),
    "switch.wrl": format_vrml(
        f"Switch {{ whichChoice 1 choice [{OTHER_SHAPE} {format_shape()}] }}",
        f"Switch {{ choice {OTHER_SHAPE} }}",
    ),
    "levels.wrl": format_vrml(f"LOD {{ range [9] level [{format_shape()} {OTHER_SHAPE}] }}"),
    "proxy.wrl": format_vrml(f"Collision {{ proxy {OTHER_SHAPE} children {format_shape()} }}"),
    "declarations.wrl": format_vrml(
        f"PROTO Unused [ field SFFloat size 1 ] {{ {OTHER_SHAPE} }}",
        'EXTERNPROTO Far [ ] "far.wrl" WorldInfo { title "a \\" } # b" }',
        'DEF s Script { eventIn SFTime start field SFInt32 n 1 url "" }',
        f"Group {{ ROUTE t.time TO s.start children [{format_shape()}] }} ROUTE a.b TO c.d",
    ),
    "homogeneous.off": "4OFF\n3 1 0\n0 0 0 1\n2 0 0 2\n0 4 0 4\n3 0 1 2\n",
    "dimension.off": f"nOFF\n3\n3 1 0\n{VERTEX_ROWS}3 0 1 2\n",
    "named.stl": "solid a vertex of mine\nfacet normal 0 0 1\nouter loop\n"
    + format_rows("vertex ")
    + "endloop\nendfacet\nendsolid a vertex of mine\n",
    "grid.vtk": VTK_HEADER.replace("POLYDATA", "UNSTRUCTURED_GRID")
    + "CELLS 1 4\n3 0 1 2\nCELL_TYPES 1\n5\n",
}


@pytest.mark.parametrize("name", TRIANGLE_FILES)
def test_syntax_variants_parse_to_same_uncolored_triangle(read_files, name):
    mesh = read_files({name: TRIANGLE_FILES[name]})
    assert mesh.vertices.tolist() == TRIANGLE
    assert mesh.triangles.tolist() == [[0, 1, 2]]
    assert compute_vertex_colors(mesh) is None


def format_colored_obj(*colors):
    return format_rows("v ", colors) + "f 1 2 3\n"


COLORED_FILES = {
    "overshoot.obj": (
        format_colored_obj(".8 .6 .4", ".8 .6 .4", "1.002 0 -.1"),
        [SKIN, SKIN, RED],
    ),
    "bytes.obj": (format_colored_obj("204 153 102", "1 1 1", "0 0 0"), [SKIN, [1] * 3, [0] * 3]),
    "alpha.obj": (format_colored_obj("1 0 0 1", "0 1 0 1", "0 0 1 1"), PRIMARIES),
    "partial.obj": (format_colored_obj("1 0 0", "", "0 0 1"), [RED, [190] * 3, BLUE]),
    "zbrush.obj": (OBJ + "#MRGB ffff0000ff00ff00\n#MRGB ff0000ff\n", PRIMARIES),
    "ushort.ply": (format_ply(format_color_properties("ushort"), "52428 39321 26214"), [SKIN] * 3),
    "dark.ply": (format_ply(format_color_properties("uchar"), "1 0 1"), [[1, 0, 1]] * 3),
    "float.ply": (format_ply(format_color_properties("float"), ".8 .6 .4"), [SKIN] * 3),
    "face.ply": (format_ply("", "", format_color_properties("uchar"), "204 153 102"), [SKIN] * 3),
    "material.ply": (
        format_ply(
            face_header="property int material_index\nelement material 2\n"
            + format_color_properties("uchar"),
            face_cells="1\n0 0 0\n204 153 102",
        ),
        [SKIN] * 3,
    ),
    "texture.ply": (
        format_ply(
            face_header="property list uchar float texcoord\n",
            face_cells="6 " + UV.replace(",", ""),
            comment="TextureFile skin.png",
        ),
        PRIMARIES,
    ),
    "indexed.wrl": (format_vrml(format_shape(f"{PALETTE} colorIndex [2 1 0 -1]")), PRIMARIES),
    "long_palette.wrl": (format_vrml(format_shape(PALETTE)), PRIMARIES[::-1]),
    "per_face.wrl": (format_vrml(format_shape(f"{PALETTE} colorPerVertex FALSE")), [BLUE] * 3),
    "per_face_indexed.wrl": (
        format_vrml(format_shape(f"{PALETTE} colorPerVertex FALSE colorIndex 3")),
        [SKIN] * 3,
    ),
    "diffuse.wrl": (
        format_vrml(format_shape("", "material Material { diffuseColor .8 .6 .4 }")),
        [SKIN] * 3,
    ),
    "clockwise.wrl": (
        format_vrml(format_shape(f"{TEXTURE_COORDINATES} ccw FALSE", IMAGE)),
        PRIMARIES,
    ),
    "default_uv.wrl": (format_vrml(format_shape("", IMAGE)), [BLUE, SKIN, RED]),
    "texture_transform.wrl": (
        format_vrml(
            format_shape(
                "texCoord TextureCoordinate { point [0 .75, .25 .75, 0 .25] }",
                IMAGE + " textureTransform TextureTransform { translation .125 0 scale 2 1 }",
            )
        ),
        PRIMARIES,
    ),
    "clamped_pixels.wrl": (
        format_vrml(
            format_shape(
                "texCoord TextureCoordinate { point [-.2 .75, 1.2 .75, -.2 .25] }",
                "texture PixelTexture { image 2 2 3 0x0000FF 0 0xFF0000 65280 repeatS FALSE }",
            )
        ),
        PRIMARIES,
    ),
    "points.wrl": (
        format_vrml(
            "Shape { geometry PointSet { "
            f"coord Coordinate {{ point [{VERTEX_ROWS}] }} {PALETTE} }} }}"
        ),
        PRIMARIES[::-1],
    ),
    "face.off": (f"OFF\n3 1 0\n{VERTEX_ROWS}3 0 1 2 204 153 102 255\n", [SKIN] * 3),
    "normals.off": (
        "CNOFF\n3 1 0\n" + format_rows(suffixes=["0 0 1 .8 .6 .4 1"] * 3) + "3 0 1 2\n",
        [SKIN] * 3,
    ),
    "bytes.xyz": (format_rows(suffixes=["204 153 102"] * 3), [SKIN] * 3),
    "alpha.xyz": (format_rows(suffixes=["204 153 102 255"] * 3), [SKIN] * 3),
    "named.xyz": ("//X Y Z B G R\n" + format_rows(suffixes=[".4 .6 .8"] * 3), [SKIN] * 3),
    "magics.stl": (pack_stl(b"COLOR=\0\0\0\0", 31), [RED] * 3),
    "viscam.stl": (pack_stl(b"", 0x8000 | 31), [BLUE] * 3),
    "second_array.vtk": (
        f"{VTK}POINT_DATA 3\nSCALARS depth float\nLOOKUP_TABLE default\n1 2 3\n"
        "COLOR_SCALARS colours 3\n1 0 0\n0 1 0\n0 0 1\n",
        PRIMARIES,
    ),
    "cells.vtk": (f"{VTK}CELL_DATA 1\nCOLOR_SCALARS colours 3\n0 1 0\n", [GREEN] * 3),
}


@pytest.mark.parametrize("name", COLORED_FILES)
def test_color_encodings_yield_expected_vertex_colors(read_files, name):
    content, expected = COLORED_FILES[name]
    mesh = read_files({name: content})
    assert mesh.vertices.tolist() == TRIANGLE
    assert compute_vertex_colors(mesh).tolist() == expected


@pytest.mark.parametrize(
    ("libraries", "files"),
    [
        ("a.mtl b.mtl", {"a.mtl": "newmtl other", "b.mtl": "newmtl skin\nmap_Kd skin.png"}),
        ("a.mtl b.mtl", {"a.mtl": "newmtl skin\nmap_Kd skin.png", "b.mtl": "newmtl skin"}),
        ("my scan.mtl", {"my scan.mtl": "newmtl skin # a\nmap_Kd -bm 1 skin.png # photograph"}),
        ("materials/a.mtl", {"materials/a.mtl": "newmtl skin\nmap_Kd inner.png"}),
        ("Materials\\A.mtl", {"materials/a.mtl": "newmtl skin\nmap_Kd ../skin.png"}),
        ("a.mtl", {"a.mtl": "newmtl skin\nKd 0 0 0\nmap_Kd MATERIALS\\Inner.png"}),
    ],
)
def test_mtl_library_and_texture_paths_are_resolved(read_files, libraries, files):
    mesh = read_files({"a.obj": format_obj(libraries)} | files)
    assert compute_vertex_colors(mesh).tolist() == PRIMARIES


@pytest.mark.parametrize(
    ("statements", "uv", "expected"),
    [
        ("map_Kd -s 2 1 1 -o .25 0 skin.png", "0 .75, .25 .75, 0 .25", PRIMARIES),
        ("map_Kd -clamp on skin.png", "-.2 1.2, 1.2 1.2, -.2 -.2", PRIMARIES),
        ("map_Kd skin.png", ".25 .75, 1.75 .75, .25 -.75", PRIMARIES),
        ("map_Kd skin.png", ".25, .75, .25 .75", [BLUE, SKIN, RED]),
        ("map_Kd -mm 0 .2 skin.png", UV, [[51, 0, 0], [0, 51, 0], [0, 0, 51]]),
        ("Kd .8 .6 .4\nmap_Kd skin.png", UV, [[204, 0, 0], [0, 153, 0], [0, 0, 102]]),
        ("Kd .8 .6 .4", UV, [SKIN] * 3),
    ],
)
def test_mtl_colors_and_texture_options_are_applied(read_files, statements, uv, expected):
    mesh = read_files({"a.obj": format_obj(uv=uv), "a.mtl": f"newmtl skin\n{statements}\n"})
    assert compute_vertex_colors(mesh).tolist() == expected


def test_single_gray_material_yields_no_colors(read_files):
    mesh = read_files({"a.obj": format_obj(), "a.mtl": "newmtl skin\nKd .8 .8 .8\nmap_Kd gone.png"})
    assert compute_vertex_colors(mesh) is None


def test_repeating_texture_and_solid_material_are_packed_in_one_atlas(read_files):
    content = format_obj(uv=".25 .75, 1.75 .75, .25 -.75") + OBJ.replace(
        "f 1 2 3", "usemtl b\nf 4 5 6"
    )
    library = "newmtl skin\nmap_Kd skin.png\nnewmtl b\nKd .8 .6 .4"
    mesh = read_files({"a.obj": content, "a.mtl": library})
    assert mesh.texture is not None
    assert compute_vertex_colors(mesh).tolist() == [*PRIMARIES, SKIN, SKIN, SKIN]


L_SHAPE = ["2 1 0", "1 1 0", "1 2 0", "0 2 0", "0 0 0", "2 0 0"]
CONCAVE_FILES = {
    "a.obj": "".join(f"v {row}\n" for row in L_SHAPE) + "f 1 2 3 4 5 6\n",
    "a.off": "OFF\n6 1 0\n" + "\n".join(L_SHAPE) + "\n6 0 1 2 3 4 5\n",
    "a.wrl": format_vrml(
        format_shape("convex FALSE", points="3 0 0, 1 1 0, 0 3 0, 0 0 0", indices="0 1 2 3")
    ),
}


@pytest.mark.parametrize("name", CONCAVE_FILES)
def test_concave_polygon_is_triangulated_within_its_outline(read_files, name):
    mesh = read_files({name: CONCAVE_FILES[name]})
    areas = compute_area_vectors(mesh.vertices, mesh.triangles)[:, 2]
    assert areas.min() >= 0
    assert areas.sum() == 3


@pytest.mark.parametrize(
    ("scene", "expected_sign"),
    [
        (format_shape("ccw FALSE"), -1),
        (format_shape("ccw TRUE"), 1),
        (f"Transform {{ scale -1 1 1 children {format_shape()} }}", 1),
    ],
)
def test_vrml_winding_follows_ccw_and_mirroring(read_files, scene, expected_sign):
    mesh = read_files({"a.wrl": format_vrml(scene)})
    assert np.sign(compute_area_vectors(mesh.vertices, mesh.triangles)[0, 2]) == expected_sign


def test_vrml_shapes_share_coordinates_only_under_one_transform(read_files):
    first = format_shape(points=VERTEX_ROWS + "1 1 0").replace("coord ", "coord DEF points ")
    second = "Shape { geometry IndexedFaceSet { coord USE points coordIndex [1 3 2] } }"
    translated = f"Transform {{ translation 0 0 1 children {second} }}"
    mesh = read_files({"a.wrl": format_vrml(first, second, translated)})
    assert mesh.vertices[:, 2].tolist() == [0] * 4 + [1] * 4
    assert mesh.triangles.tolist() == [[0, 1, 2], [1, 3, 2], [5, 7, 6]]


def test_vrml_lines_are_not_triangles(read_files):
    scene = format_shape().replace("IndexedFaceSet", "IndexedLineSet")
    assert read_files({"a.wrl": format_vrml(scene)}).triangles.tolist() == []


def test_ply_faces_and_strips_are_both_read(read_files):
    header = "element tristrips 1\nproperty list int int vertex_index\n"
    mesh = read_files({"a.ply": format_ply(face_header=header, face_cells="\n3 0 2 1")})
    assert mesh.triangles.tolist() == [[0, 1, 2], [0, 2, 1]]


@pytest.mark.parametrize("token", ["nan", "NaN", "inf", "-1.#IND", "NA"])
def test_xyz_preserves_non_finite_first_point(read_files, token):
    vertices = read_files({"a.xyz": f"{token} {token} {token}\n{VERTEX_ROWS}"}).vertices
    assert not np.isfinite(vertices[0]).any()
    assert vertices[1:].tolist() == TRIANGLE


@pytest.mark.parametrize(
    "content",
    [
        "id;Z (mm);X (mm);Y (mm)\n1;0;0;0\n2;0;1;0\n3;0;0;1\n",
        '"x" "y" "z"\n"1" 0 0 0\n"2" 1 0 0\n"3" 0 1 0\n',
        "3\nScan 12\n" + VERTEX_ROWS,
        format_rows(suffixes=["0 0 1"] * 3),
    ],
)
def test_xyz_columns_follow_the_header(read_files, content):
    mesh = read_files({"a.xyz": content})
    assert mesh.vertices.tolist() == TRIANGLE
    assert mesh.colors is None


REJECTED_FILES = {
    "free_form.obj": (OBJ + "cstype bezier\nsurf 0 1 0 1 1 2 3\n", "free-form"),
    "unnamed_list.ply": (format_ply().replace("vertex_indices", "corners"), "vertex_indices"),
    "sphere.wrl": (format_vrml(format_shape(), "Shape { geometry Sphere { } }"), "Sphere"),
    "inline.wrl": (format_vrml(format_shape(), 'Inline { url "ear.wrl" }'), "ear.wrl.*Inline"),
    "prototype.wrl": (format_vrml(f"PROTO Ear [] {{ {OTHER_SHAPE} }} Ear {{ }}"), "Ear node"),
    "colour_index.wrl": (format_vrml(format_shape(f"{PALETTE} colorIndex [0 1 9]")), "colorIndex"),
    "binary.off": ("OFF BINARY\n\0\0\0\3", "binary OFF"),
    "empty_cell.xyz": ("0,0,0,9\n1,,0,9\n", "point 2 is incomplete"),
    "garbled_first_point.xyz": ("O.5 1 2\n" + VERTEX_ROWS, "point 1 is incomplete or garbled"),
    "truncated.xyz": ("4\n" + VERTEX_ROWS, "incomplete file"),
    "count.stl": (pack_stl() + pack_stl()[84:], "holds 2 triangles, and its header says 1"),
}


@pytest.mark.parametrize("name", REJECTED_FILES)
def test_unsupported_or_invalid_content_is_named_in_error(read_files, name):
    content, expected_message = REJECTED_FILES[name]
    with pytest.raises(BadFileError, match=f"^Cannot read {name}: .*{expected_message}"):
        read_files({name: content})

"""Reading, writing and listing of mesh files."""

import gzip
import json
import struct

import numpy as np
import pytest
import trimesh
from PIL import Image

from core.errors import BadFileError
from core.io.meshes import WRITERS, find_meshes, read_mesh, write_mesh
from core.mesh.colors import interpolate_colors
from core.mesh.mesh import Mesh

SQUARE = [[0, 0, 0], [8, 0, 0], [8, 6, 1.5], [0, 6, 0]]
SQUARE_TRIANGLES = [[0, 1, 2], [0, 2, 3]]
VERTEX_ROWS = "0 0 0\n8 0 0\n8 6 1.5\n0 6 0\n"
OBJ_VERTICES = "".join(f"v {row}\n" for row in VERTEX_ROWS.splitlines())
RED = (255, 0, 0)
BLUE = (0, 0, 255)


def format_ply_header(elements, encoding="ascii"):
    axis_properties = "".join(f"property float {axis}\n" for axis in "xyz")
    return f"ply\nformat {encoding} 1.0\nelement vertex 4\n{axis_properties}{elements}end_header\n"


PLY_FACE_ELEMENT = "element face {}\nproperty list uchar int vertex_indices\n"
VRML_TEMPLATE = """#VRML V2.0 utf8
{} Shape {{ geometry IndexedFaceSet {{ coord Coordinate {{ point [{}] }}
coordIndex [0 1 2 3 -1] }} }} {}"""
VALID_FILES = {
    "quad.obj": OBJ_VERTICES + "f 1 2 3 4",
    "windows.OBJ": "\ufeff" + (OBJ_VERTICES + "f 1 2 3\nf 1 3 4\n").replace("\n", "\r\n"),
    "relative.obj": OBJ_VERTICES + "f -4 -3 -2\ng other\nf -4 -2 -1\n",
    "seam.obj": "mtllib gone.mtl\n"
    + OBJ_VERTICES
    + "vt 0 0\nvt 1 1\nusemtl a\nf 1/1 2/1 3/1\nf 1/2 3/2 4/2\n",
    "normals.obj": OBJ_VERTICES + "vn 0 0 1\nf 1//1 2//1 \\\n3//1 4//1 # a quad\n",
    "signs.obj": OBJ_VERTICES.replace(" 8", "\t+.8e+1") + "  f +1 2/ 3 4  \n",
    "quad.ply": format_ply_header(PLY_FACE_ELEMENT.format(1)) + VERTEX_ROWS + "4 0 1 2 3\n",
    "windows.ply": (
        format_ply_header(PLY_FACE_ELEMENT.format(2)) + VERTEX_ROWS + "3 0 1 2\n3 0 2 3\n"
    ).replace("\n", "\r\n"),
    "uneven.ply": format_ply_header(PLY_FACE_ELEMENT.format(3))
    + VERTEX_ROWS
    + "3 0 1 2\n2 0 1\n3 0 2 3\n",
    "strips.ply": format_ply_header("element tristrips 1\nproperty list int int vertex_indices\n")
    + VERTEX_ROWS
    + "5 1 2 0 3 3\n",
    "big.ply": format_ply_header(PLY_FACE_ELEMENT.format(1), "binary_big_endian").encode()
    + struct.pack(">12fB4i", *np.ravel(SQUARE), 4, 0, 1, 2, 3),
    "text.stl": "solid\n"
    + "".join(
        "facet normal 0 0 1\nouter loop\n"
        + "".join("vertex {} {} {}\n".format(*SQUARE[index]) for index in triangle)
        + "endloop\nendfacet\n"
        for triangle in SQUARE_TRIANGLES
    )
    + "endsolid\n",
    "quad.off": f"OFF\n# made by a scanner\n4 1 0\n{VERTEX_ROWS}4 0 1 2 3\n",
    "plain.wrl": VRML_TEMPLATE.format("", VERTEX_ROWS, ""),
    "moved.wrl": VRML_TEMPLATE.format(
        "DEF A Transform { translation 8 0 0 rotation 0 0 1 1.57079632679 scale 2 2 1 children [",
        "0 4 0, 0 0 0, 3 0 1.5, 3 4 0",
        "] }",
    ),
    "old.vtk": "# vtk DataFile Version 3.0\nx\nASCII\nDATASET POLYDATA\n"
    f"POINTS 4 float\n{VERTEX_ROWS}POLYGONS 1 5\n4 0 1 2 3\n",
}
INVALID_FILES = {
    "commas.obj": ("v 0,5 1,5 2,5\n", "decimal commas"),
    "commas.ply": (format_ply_header("") + VERTEX_ROWS.replace(".", ","), "decimal commas"),
    "commas.xyz": ("0,5 1,5 2,5\n", "decimal commas"),
    "commas.stl": (VALID_FILES["text.stl"].replace(".", ","), "decimal commas"),
    "index.obj": (OBJ_VERTICES + "f 1 2 5\n", "vertex index"),
    "zero.obj": (OBJ_VERTICES + "f 0 1 2\n", "vertex index"),
    "before.obj": (OBJ_VERTICES + "f -9 -2 -1\n", "vertex index"),
    "index.ply": (
        format_ply_header(PLY_FACE_ELEMENT.format(1)) + VERTEX_ROWS + "3 0 1 4\n",
        "vertex index",
    ),
    "index.off": (f"OFF\n4 1 0\n{VERTEX_ROWS}3 0 1 7\n", "vertex index"),
    "short.obj": (OBJ_VERTICES + "v 1 2", "line 5 is incomplete"),
    "short face.obj": (OBJ_VERTICES + "f 1 2", "line 5 is incomplete"),
    "late.obj": (
        OBJ_VERTICES * 10_000 + "# end\nv 1 2e 3\n" + OBJ_VERTICES,
        "line 40002 is incomplete or garbled",
    ),
    "corner.obj": (
        OBJ_VERTICES + "f 1/1 2/1 3/1\nf 1/1 x/1 3/1\n",
        "line 6 is incomplete or garbled",
    ),
    "hex.obj": (OBJ_VERTICES + "f 1 2 0x3\n", "line 5 is incomplete or garbled"),
    "points.ply": (
        format_ply_header("") + VERTEX_ROWS.replace("1.5", "1.5.0"),
        "a number that is garbled",
    ),
    "title.xyz": ("x y z\n", "no vertices"),
    "short.ply": (
        format_ply_header(PLY_FACE_ELEMENT.format(2)) + VERTEX_ROWS + "3 0 1 2\n",
        "incomplete file",
    ),
    "huge.ply": (
        format_ply_header(PLY_FACE_ELEMENT.format(10**12)) + VERTEX_ROWS + "3 0 1 2\n",
        "limit of 20,000,000 faces",
    ),
    "short.stl": (VALID_FILES["text.stl"][:-30], "incomplete file"),
    "short.wrl": (VALID_FILES["plain.wrl"][:-8], "incomplete file"),
    "short.vtk": (VALID_FILES["old.vtk"][:-30], "incomplete file"),
    "empty.ply": ("", "empty file"),
    "letter.obj": ("Dear doctor,\nhere is my scan.\n", "no vertices"),
    "letter.ply": ("Dear doctor", "does not begin as a PLY"),
    "letter.glb": ("Dear doctor", "not a real .glb"),
    "letter.txt": ("Dear doctor", "not a mesh file"),
}


def write_file(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("name", VALID_FILES)
def test_format_variants_parse_to_same_square(tmp_path, name):
    mesh = read_mesh(write_file(tmp_path / name, VALID_FILES[name]))
    assert np.allclose(mesh.vertices, SQUARE)
    assert mesh.triangles.tolist() == SQUARE_TRIANGLES


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_raises_single_line_error_with_reason(tmp_path, name):
    content, expected_message = INVALID_FILES[name]
    with pytest.raises(BadFileError, match=f"^Cannot read {name}: [^\n]*{expected_message}[^\n]*$"):
        read_mesh(write_file(tmp_path / name, content))


@pytest.mark.parametrize("token", ["nan", "-nan(ind)", "1.#QNAN0", "-1.#IND", "inf"])
def test_non_finite_number_notations_are_parsed(tmp_path, token):
    vertices = read_mesh(write_file(tmp_path / "a.obj", f"v {token} 0 0\n{OBJ_VERTICES}")).vertices
    assert not np.isfinite(vertices[0, 0])
    assert vertices[1:].tolist() == SQUARE


def test_ascii_ply_is_parsed_exactly_across_chunk_boundaries(tmp_path, rng):
    points = rng.normal(0, 50, (40_000, 3))
    rows = "".join("{!r} {!r} {!r}\r\n".format(*row) for row in points.tolist())
    content = format_ply_header("").replace("vertex 4", "vertex 40000") + rows + " " * 2**20
    assert np.array_equal(read_mesh(write_file(tmp_path / "a.ply", content)).vertices, points)


@pytest.mark.parametrize("suffix", WRITERS)
def test_round_trip_preserves_mesh(tmp_path, rng, suffix):
    vertices = rng.normal(0, 50, (30, 3))
    vertices[7] = vertices[3]
    triangles = rng.permuted(np.tile(np.arange(1, 30), (40, 1)), axis=1)[:, :3]
    mesh = Mesh(
        vertices,
        triangles,
        rng.integers(256, size=(30, 3), dtype=np.uint8),
        values={"error_mm": rng.random(30)},
    )
    write_mesh(tmp_path / f"лицо 1{suffix}", mesh)
    actual = read_mesh(tmp_path / f"лицо 1{suffix}")
    assert np.allclose(actual.vertices[actual.triangles], vertices[triangles], atol=1e-4)
    if suffix != ".stl":
        assert np.allclose(actual.vertices, vertices, atol=1e-4)
        assert np.array_equal(actual.triangles, triangles)
        assert np.array_equal(actual.colors, mesh.colors)
    if suffix in (".ply", ".vtp"):
        assert np.allclose(actual.values["error_mm"], mesh.values["error_mm"])


@pytest.mark.parametrize("suffix", WRITERS)
def test_mesh_reader_and_writer_accept_str_paths(tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    write_mesh(f"scan{suffix}", Mesh(np.array(SQUARE), np.array(SQUARE_TRIANGLES)))
    mesh = read_mesh(f"scan{suffix}")
    assert mesh.vertices.tolist() == SQUARE
    assert mesh.triangles.tolist() == SQUARE_TRIANGLES


def test_missing_str_path_raises_bad_file_error(tmp_path):
    with pytest.raises(BadFileError, match=r"^Cannot read scan\.obj: no such file"):
        read_mesh(str(tmp_path / "scan.obj"))


@pytest.mark.parametrize(
    "text",
    [
        VERTEX_ROWS,
        "x,y,z\n" + VERTEX_ROWS.replace(" ", ","),
        "4\n" + VERTEX_ROWS.replace("\n", " 9 9 9\n"),
    ],
)
def test_xyz_is_read_as_point_cloud(tmp_path, text):
    mesh = read_mesh(write_file(tmp_path / "cloud.xyz", text))
    assert mesh.vertices.tolist() == SQUARE
    assert not len(mesh.triangles)


def test_non_finite_vertex_preserves_vertex_indices(tmp_path):
    mesh = read_mesh(
        write_file(tmp_path / "gap.obj", "v 1 1 1\nv nan nan nan\n" + OBJ_VERTICES + "f 3 4 5\n")
    )
    assert np.isnan(mesh.vertices[1]).all()
    assert mesh.vertices[2:].tolist() == SQUARE


def test_obj_preserves_texture_per_material(tmp_path):
    Image.new("RGB", (4, 4), RED).save(tmp_path / "red skin.png")
    Image.new("RGB", (8, 2), BLUE).save(tmp_path / "blue.png")
    write_file(
        tmp_path / "two.mtl",
        "newmtl a\nmap_Kd red skin.png\nnewmtl b\nmap_Kd C:\\scans\\BLUE.png\n",
    )
    polygon_lines = "vt 0.1 0.1\nvt 1 0\nvt 1 1\nusemtl a\nf 1/1 2/2 3/3\nusemtl b\nf 1/1 3/2 4/3\n"
    mesh = read_mesh(
        write_file(tmp_path / "two.obj", "mtllib two.mtl\n" + OBJ_VERTICES + polygon_lines)
    )
    assert interpolate_colors(mesh, np.arange(2), np.full((2, 3), 1 / 3)).tolist() == [
        list(RED),
        list(BLUE),
    ]


def test_glb_applies_node_transform_and_preserves_texture_orientation(tmp_path):
    image = Image.fromarray(np.array([[RED], [BLUE]], np.uint8))
    visual = trimesh.visual.TextureVisuals([[0, 0.1], [1, 0.1], [1, 0.9], [0, 0.9]], image=image)
    scene = trimesh.Scene()
    surface = trimesh.Trimesh(SQUARE, SQUARE_TRIANGLES, visual=visual, process=False)
    scene.add_geometry(surface, transform=trimesh.transformations.translation_matrix([1, 2, 3]))
    mesh = read_mesh(write_file(tmp_path / "moved.glb", scene.export(file_type="glb")))
    assert np.allclose(mesh.vertices, np.add(SQUARE, [1, 2, 3]))
    assert interpolate_colors(mesh, np.zeros(2, int), np.eye(3)[[0, 2]]).tolist() == [
        list(BLUE),
        list(RED),
    ]


@pytest.mark.parametrize("name", ["grid.abs", "grid.abs.gz", "grid.bnt"])
def test_range_image_triangulation_skips_invalid_samples_and_discontinuities(tmp_path, name):
    y, x = np.mgrid[3:0:-1, 0:5].astype(float)
    z = np.where(x == 4, -500.0, 0)
    z[0, 0] = -999999
    if name.endswith("bnt"):
        content = (
            struct.pack("<HHdH3sI", 3, 5, -999999, 3, b"a.b", 75)
            + np.stack([x, y, z, x, y]).tobytes()
        )
    else:
        plane_lines = "\n".join(
            " ".join(map(str, plane.ravel())) for plane in (1 * (z > -1e5), x, y, z)
        )
        content = f"3 rows\n5 columns\npixels (flag X Y Z):\n{plane_lines}\n".encode()
    if name.endswith("gz"):
        content = gzip.compress(content)
    mesh = read_mesh(write_file(tmp_path / name, content))
    assert len(mesh.triangles) == 10
    assert (mesh.vertices[:, 2] == 0).all()
    assert np.allclose(trimesh.Trimesh(mesh.vertices, mesh.triangles).face_normals, [0, 0, 1])


def test_find_meshes_recurses_and_skips_hidden_files(tmp_path):
    (tmp_path / "deep").mkdir()
    for name in ("a.PLY", "._a.PLY", "notes.txt", "deep/b.abs.gz"):
        (tmp_path / name).touch()
    assert [path.name for path in find_meshes([tmp_path, tmp_path / "a.PLY"])] == [
        "a.PLY",
        "b.abs.gz",
    ]


def test_shared_case_files_match_expected_results(shared):
    for name, expected in json.loads((shared / "cases/expected.json").read_text()).items():
        if "refuse" in expected:
            with pytest.raises(BadFileError, match=expected["refuse"]):
                read_mesh(shared / "cases" / name)
        else:
            mesh = read_mesh(shared / "cases" / name)
            assert mesh.vertices.tolist() == expected["vertices"], name
            assert mesh.triangles.tolist() == expected["faces"], name

"""Truncated, corrupted, oversized and malicious files are rejected safely."""

import gzip
import json
import pickle
import shutil
import socket
import struct
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import trimesh

from core.datasets.dataset import get_shape_path, open_dataset, update_manifest
from core.editing.project import Project, open_project, save_project
from core.errors import StudioError
from core.io.landmarks import LANDMARK_FORMATS, Landmarks, write_landmarks
from core.io.meshes import READERS, WRITERS, get_mesh_suffix, write_mesh
from core.mesh.mesh import Mesh
from core.mesh.submesh import triangulate_grid
from core.models.bundle import read_model
from core.models.paths import PRETRAINED_MODEL_DIRECTORY
from tests.support.archives import write_archive
from tests.support.fault_injection import ChildProcess, limit_memory
from tests.support.gltf_files import encode_data_uri
from tests.support.paths import STORED_DIRECTORY
from tests.support.workloads import read_file_variants, read_geometry_or_error

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="requires Linux resource limits")
UNCOUNTED_FORMATS = ("obj", "xyz", "vtk", "csv", "txt", "fcsv")
"""Formats without element counts: truncation at a line boundary leaves a valid file."""
FUZZ_TOKENS = [
    b"-",
    b"-1",
    b"0",
    b".",
    b"e9",
    b"9999999999",
    b"nan",
    b",",
    b"\n",
    b" ",
    b"\0",
    b"/",
    b"[",
]


def format_rows(table, prefix="", end="\n"):
    return "".join(prefix + " ".join(map(str, row)) + end for row in table.tolist())


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Return the paths of one small valid file per reader."""
    directory = tmp_path_factory.mktemp("samples")
    y, x = np.mgrid[:4, :5] * 1.25
    z = np.random.default_rng(0).normal(size=x.shape).round(3)
    mesh = triangulate_grid(np.dstack([x, y, z]), z, 99)
    vertices = mesh.vertices
    triangles = mesh.triangles
    colors = np.arange(60, dtype=np.uint8).reshape(20, 3)
    for suffix in WRITERS:
        write_mesh(directory / f"own{suffix}", Mesh(vertices, triangles, colors))
    for suffix in (suffix for suffix, (_, writer) in LANDMARK_FORMATS.items() if writer):
        write_landmarks(directory / f"marks{suffix}", Landmarks(list("abcd"), vertices[:4]))
    reference_mesh = trimesh.Trimesh(vertices, triangles, process=False)
    grid = "4 rows\n5 columns\npixels\n" + format_rows(
        np.stack([1 + 0 * x, x, y, z]).reshape(4, -1)
    )
    files = {
        "text.ply": reference_mesh.export(file_type="ply", encoding="ascii"),
        "text.stl": reference_mesh.export(file_type="stl_ascii"),
        "a.off": reference_mesh.export(file_type="off"),
        "a.gltf": trimesh.exchange.gltf.export_gltf(reference_mesh, embed_buffers=True)[
            "model.gltf"
        ],
        "a.xyz": format_rows(vertices),
        "a.wrl": "#VRML V2.0 utf8\nShape { geometry IndexedFaceSet { coord DEF c Coordinate "
        f"{{ point [{format_rows(vertices)}] }} "
        f"coordIndex [{format_rows(triangles, end=' -1,')}] }} }}",
        "a.vtk": "# vtk DataFile Version 3.0\nx\nASCII\nDATASET POLYDATA\nPOINTS 20 float\n"
        f"{format_rows(vertices)}POLYGONS 24 96\n{format_rows(triangles, '3 ')}",
        "a.abs": grid,
        "a.abs.gz": gzip.compress(grid.encode(), mtime=0),
        "a.bnt": struct.pack("<HHdHI", 4, 5, -1e9, 0, 100) + np.stack([x, y, z, x, y]).tobytes(),
        "a.pcd": b"VERSION .7\nFIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 20\n"
        b"POINTS 20\nDATA binary\n" + vertices.tobytes(),
        "report.json": json.dumps({"landmarks": vertices[:4].tolist()}),
    }
    for name, content in files.items():
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    write_archive(directory / "a.zip", {"a.off": files["a.off"]})
    points = list(map(tuple, vertices.tolist()))
    layer = f'#usda 1.0\ndef Points "a" {{\npoint3f[] points = {points}\n}}\n'
    write_archive(directory / "a.usdz", {"a.usda": layer})
    assert {get_mesh_suffix(path) for path in directory.iterdir()} == {"", *READERS}
    return sorted(directory.iterdir())


def read_variants_in_child(path, contents):
    """Read all `contents` from `path` without a crash or hang, and return those that parsed."""
    status, results = ChildProcess(
        read_file_variants, path, contents, inject_fault=limit_memory
    ).wait_for_outcome(120)
    assert status == "done", f"{status} on {path.name}: {path.read_bytes()!r}"
    assert all(result.startswith("Cannot read") for result in results if isinstance(result, str))
    return [result for result in results if not isinstance(result, str)]


def test_truncated_file_is_rejected_or_yields_prefix(samples, tmp_path, rounds, rng):
    for sample in samples:
        content = sample.read_bytes()
        original = read_geometry_or_error(sample)
        assert not isinstance(original, str), original
        truncations = [
            content[:length] for length in rng.permutation(len(content))[: rounds(40, 10_000)]
        ]
        for result in read_variants_in_child(tmp_path / sample.name, truncations):
            for actual, expected in zip(result, original, strict=True):
                # Truncation within a text file's last number is undetectable.
                assert np.array_equal(actual[:-1], expected[: len(actual)][:-1]), sample.name
                assert len(actual) == len(expected) or sample.name.endswith(UNCOUNTED_FORMATS), (
                    sample.name
                )


def test_corrupted_file_never_crashes_or_hangs(samples, tmp_path, rounds, rng):
    def corrupt_content(content):
        content = bytearray(content)
        for offset in rng.integers(len(content), size=rng.integers(1, 4)):
            source_offset = rng.integers(len(content))
            choices = [
                rng.bytes(rng.integers(5)),
                rng.choice(np.array(FUZZ_TOKENS, object)),
                content[source_offset:][:40],
            ]
            content[offset : offset + rng.choice([0, 1, 1, 4, 30])] = choices[rng.integers(3)]
        return bytes(content)

    for sample in samples:
        contents = [corrupt_content(sample.read_bytes()) for _ in range(rounds(40, 3000))]
        assert len(read_variants_in_child(tmp_path / sample.name, contents)) < len(contents)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("a.vtk", b"POINTS", b"FIELD FieldData 1\nnote 1 1 strin\nPOINTS"),
        ("own.vtp", b"AQAAAACAAAD", b"AQ9999999999AAACAAAD"),
    ],
)
def test_file_that_crashes_vtk_reader_is_rejected(samples, tmp_path, name, old, new):
    original = (samples[0].parent / name).read_bytes()
    assert len(read_variants_in_child(tmp_path / name, [original.replace(old, new), original])) == 1


def build_oversized_png(side):
    """Return a tiny PNG whose header declares `side` x `side` pixels."""

    def pack_chunk(chunk_type, body):
        return (
            struct.pack(">I", len(body))
            + chunk_type
            + body
            + struct.pack(">I", zlib.crc32(chunk_type + body))
        )

    header = pack_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + pack_chunk(b"IDAT", zlib.compress(bytes(99)))


def build_gltf(vertex_count=3, uri=None, node_count=1):
    uri = uri or encode_data_uri(np.eye(3, dtype="f4").tobytes())
    return json.dumps(
        {
            "asset": {"version": "2.0"},
            "buffers": [{"uri": uri, "byteLength": 36}],
            "bufferViews": [{"buffer": 0, "byteLength": 36}],
            "accessors": [
                {"bufferView": 0, "count": vertex_count, "type": "VEC3", "componentType": 5126}
            ],
            "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "mode": 0}]}],
            "nodes": [{"mesh": 0}] * node_count,
            "scenes": [{"nodes": list(range(node_count))}],
        }
    ).encode()


TEXTURED_OBJ = b"mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nusemtl a\nf 1/1 2/1 3/1\n"
EXPONENTIAL_VRML = "".join(
    f"DEF n{index + 1} Group {{ children [ USE n{index} USE n{index} ] }}\n" for index in range(60)
)
OVERSIZED_FILES = {
    "claims.ply": lambda: (
        b"ply\nformat ascii 1.0\nelement vertex 9000000000\nproperty float x\nend_header\n"
    ),
    "claims.off": lambda: b"OFF\n9000000000 1 0\n0 0 0\n",
    "claims.vtk": lambda: (
        b"# vtk DataFile Version 3.0\nx\nASCII\nDATASET POLYDATA\nPOINTS 2000000000 float\n0 0 0\n"
    ),
    "claims.vtp": lambda: b'<VTKFile type="PolyData"><PolyData><Piece NumberOfPoints="2000000000">',
    "claims.abs": lambda: b"90000 rows\n90000 columns\npixels\n1 1\n",
    "claims.bnt": lambda: struct.pack("<HHdHI", 65535, 65535, 0, 0, 0),
    "claims.gltf": lambda: build_gltf(vertex_count=10**9),
    "copies.gltf": lambda: build_gltf(vertex_count=10**6, node_count=100),
    "doubles.wrl": lambda: f"#VRML V2.0 utf8\nDEF n0 Group {{ }}\n{EXPONENTIAL_VRML}".encode(),
    "holds.obj": lambda: b"v 0 0 0\n" * 10_000_001,
    "holds.xyz": lambda: b"0 0 0\n" * 10_000_001,
    "texture.obj": lambda: TEXTURED_OBJ,
    "unpacks.abs.gz": lambda: (
        gzip.compress(b"4 rows\n5 columns\npixels\n") + gzip.compress(b" " * 2**24) * 200
    ),
    "large.stl": lambda: b"solid",
    "large.csv": lambda: b"x,y,z",
}


@pytest.mark.parametrize("name", OVERSIZED_FILES)
def test_oversized_file_is_rejected_within_memory_limit(name, tmp_path):
    (tmp_path / "a.mtl").write_text("newmtl a\nmap_Kd a.png\n")
    (tmp_path / "a.png").write_bytes(build_oversized_png(60_000))
    with (tmp_path / name).open("wb") as file:
        file.write(OVERSIZED_FILES[name]())
        file.truncate(5 * 2**30 if name.startswith("large") else None)
    status, message = ChildProcess(
        read_geometry_or_error, tmp_path / name, inject_fault=limit_memory
    ).wait_for_outcome(60)
    (tmp_path / name).unlink()
    assert status == "done"
    assert "past the limit" in message or "unpacks to more" in message


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(PRETRAINED_MODEL_DIRECTORY / "represent", tmp_path / "model")


def edit_json(path, update):
    content = json.loads(path.read_text())
    update(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    "overrides", [{"width": 10**6}, {"width": 512, "map_size": 1024, "levels": 1}]
)
def test_oversized_architecture_is_rejected_within_memory_limit(model, overrides):
    edit_json(model / "model.json", lambda content: content["architecture"].update(overrides))
    assert (
        ChildProcess(read_model, model, inject_fault=limit_memory).wait_for_outcome(60)[0]
        == "refused"
    )


def test_template_exceeding_decompressed_size_limit_is_rejected(model):
    with zipfile.ZipFile(
        model / "template.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        archive.writestr("vertices.npy", bytes(2**28 + 1))
    with pytest.raises(StudioError, match="past the limit of 256 MB"):
        read_model(model)


class PicklePayload:
    """Creates the file `path` when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_stored_files_are_never_unpickled(model, tmp_path):
    payload = np.array([PicklePayload(tmp_path / "unpickled")])
    fixtures = STORED_DIRECTORY / "1"
    dataset = shutil.copytree(fixtures / "dataset", tmp_path / "dataset")
    project = shutil.copytree(fixtures / "project", tmp_path / "project")
    for path in (
        *dataset.glob("faces/*.npy"),
        *project.glob("parts/*.npy"),
        tmp_path / "marks.npy",
    ):
        np.save(path, payload)
    second_model = shutil.copytree(model, tmp_path / "other")
    np.savez(model / "template.npz", vertices=payload)
    (second_model / "weights.safetensors").write_bytes(pickle.dumps(payload))
    opened_dataset = open_dataset(dataset)
    for load in (
        lambda: read_model(model),
        lambda: read_model(second_model),
        lambda: open_project(project),
        lambda: opened_dataset.load_shape(opened_dataset.entries[0]),
    ):
        with pytest.raises(StudioError, match="damaged"):
            load()
    assert read_geometry_or_error(tmp_path / "marks.npy").startswith("Cannot read")
    assert not (tmp_path / "unpickled").exists()


def test_untrusted_directory_cannot_redirect_writes(tmp_path):
    fixtures = STORED_DIRECTORY / "1"
    outside = tmp_path / "outside"
    dataset = shutil.copytree(fixtures / "dataset", tmp_path / "dataset")
    project = shutil.copytree(fixtures / "project", tmp_path / "project")
    shutil.move(project / "parts", outside)
    before = sorted(outside.iterdir())
    (project / "parts").symlink_to(outside)
    with pytest.raises(StudioError, match="is a link"):
        save_project(Project([]), project)
    shutil.rmtree(dataset / "faces")
    (dataset / "faces").symlink_to(outside)
    with pytest.raises(StudioError, match="is a link"):
        update_manifest(dataset, lambda manifest: manifest)
    assert sorted(outside.iterdir()) == before

    assert get_shape_path(dataset, "../../outside/key").parent == dataset / "faces"
    edit_json(
        project / "project.json",
        lambda content: content["scans"][0]["versions"][0].update(vertices="../../x.npy"),
    )
    with pytest.raises(StudioError, match="not its own"):
        open_project(project)


def read_with_audit_log(path):
    """Return the result of reading `path`, and the file and socket audit events it raised."""
    read_geometry_or_error(path)  # complete lazy imports, which open files
    audit_events = []

    def record_event(event, args):
        if event.startswith(("open", "socket")):
            audit_events.append((event, str(args[0])))

    sys.addaudithook(record_event)
    return read_geometry_or_error(path), audit_events[:]


@pytest.fixture
def server_address():
    """Yield the `host:port` of a listening socket that the test owns."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        host, port = server.getsockname()
        yield f"{host}:{port}"


@pytest.mark.parametrize(
    "reference", ["http://{address}/{}", "//{address}/share/{}", "../{}", "{root}/{}"]
)
def test_mesh_references_cannot_access_network_or_other_directories(
    reference, tmp_path, server_address
):
    def create_reference(name):
        (tmp_path / name).write_bytes(np.eye(3, dtype="f4").tobytes())
        return reference.format(name, root=tmp_path, address=server_address)

    geometry_fields = (
        "point [0 0 0, 1 0 0, 0 1 0] } texCoord TextureCoordinate { point [0 0, 0 1, 1 0]"
    )
    files = {
        "a.obj": TEXTURED_OBJ.decode(),
        "a.mtl": f"newmtl a\nmap_Kd {create_reference('a.png')}\n",
        "b.obj": TEXTURED_OBJ.decode().replace("a.mtl", create_reference("b.mtl")),
        "a.gltf": build_gltf(uri=create_reference("a.bin")).decode(),
        "a.wrl": "#VRML V2.0 utf8\n"
        f'Inline {{ url "{create_reference("b.wrl")}" }} Shape {{ appearance Appearance '
        f'{{ texture ImageTexture {{ url "{create_reference("a.png")}" }} }} '
        "geometry IndexedFaceSet "
        f"{{ coord Coordinate {{ {geometry_fields} }} coordIndex [0 1 2] }} }}",
    }
    (tmp_path / "in").mkdir()
    for name, text in files.items():
        (tmp_path / "in" / name).write_text(text)
    for name in filter(lambda name: name != "a.mtl", files):
        _, (result, audit_events) = ChildProcess(
            read_with_audit_log, tmp_path / "in" / name
        ).wait_for_outcome()
        assert isinstance(result, str) == (name == "a.gltf")
        assert {(event, Path(target).parent) for event, target in audit_events} == {
            ("open", tmp_path / "in")
        }

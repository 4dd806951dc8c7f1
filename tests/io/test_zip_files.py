import stat
import tempfile
from zipfile import ZipFile, ZipInfo

import pytest

from core.errors import BadFileError
from core.io.archives import unpack_archive
from core.io.meshes import get_mesh_stem, read_mesh
from tests.support.archives import encode_png, write_archive

OBJ = "mtllib a.mtl\nv 0 0 0\nv 2 0 0\nv 0 3 0\nvt 0 0\nusemtl skin\nf 1/1 2/1 3/1\n"


@pytest.fixture(autouse=True)
def _check_temporary_directory_is_removed(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    yield
    assert not list((tmp_path / "temporary").iterdir())


@pytest.mark.parametrize(
    ("image_name", "reference"),
    [
        ("scan/peau é.png", "peau é.png"),
        ("textures/skin.png", "../textures/skin.png"),
        ("scan\\textures\\skin.png", "C:\\export\\skin.png"),
    ],
)
def test_zipped_obj_is_read_with_its_texture(tmp_path, image_name, reference):
    members = {
        "scan/": "",
        "scan/a.obj": OBJ,
        "scan/a.mtl": f"newmtl skin\nmap_Kd {reference}\n",
        "scan/a.fbx": "a copy",
        "__MACOSX/scan/._a.obj": "metadata",
        image_name: encode_png([[[9, 8, 7]]]),
    }
    path = write_archive(tmp_path / "ann.obj.zip", members)
    mesh = read_mesh(path)
    assert mesh.vertices.tolist() == [[0, 0, 0], [2, 0, 0], [0, 3, 0]]
    assert mesh.texture.image.tolist() == [[[9, 8, 7]]]
    assert get_mesh_stem(path) == "ann"


@pytest.mark.parametrize(
    ("members", "expected_message"),
    [
        ({"a.txt": "text"}, "holds no mesh"),
        ({"a.obj": OBJ, "b.obj": OBJ}, "holds 2 meshes, such as 'a.obj' and 'b.obj'"),
        ({"a.zip": "content"}, "holds another archive"),
        ({"a.fbx": "content"}, "in its member a.fbx: .fbx files are not supported; convert"),
        ({"a.obj": ""}, "in its member a.obj: it is an empty file"),
    ],
)
def test_archive_without_one_readable_mesh_is_rejected(tmp_path, members, expected_message):
    with pytest.raises(BadFileError, match=rf"^Cannot read ann\.zip: .*{expected_message}"):
        read_mesh(write_archive(tmp_path / "ann.zip", members))


@pytest.mark.parametrize("suffix", [".zip", ".usdz"])
@pytest.mark.parametrize("name", ["../../b.txt", "..\\..\\b.txt", "{}/b.txt", "a/C:b.txt"])
def test_member_outside_the_archive_is_rejected_and_not_written(tmp_path, suffix, name):
    path = write_archive(tmp_path / f"ann{suffix}", {"a.obj": OBJ, name.format(tmp_path): "text"})
    with pytest.raises(BadFileError, match="has a path outside the archive"):
        read_mesh(path)
    assert not list(tmp_path.rglob("*b.txt"))


def test_symbolic_link_is_unpacked_as_a_regular_file(tmp_path):
    link = ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with ZipFile(tmp_path / "ann.zip", "w") as archive:
        archive.writestr(link, str(tmp_path))
    with unpack_archive(tmp_path / "ann.zip") as (_, files):
        assert [file.read_text() for file in files] == [str(tmp_path)]


@pytest.mark.parametrize(
    ("limit_name", "limit"), [("MAX_FILE_BYTES", 2**20), ("MAX_ARCHIVE_MEMBER_COUNT", 1)]
)
def test_archive_past_a_limit_is_rejected(tmp_path, monkeypatch, limit_name, limit):
    monkeypatch.setattr(f"core.io.archives.{limit_name}", limit)
    path = write_archive(tmp_path / "ann.zip", {"a.obj": OBJ, "padding": bytes(2**20)})
    with pytest.raises(BadFileError, match="past the limit of 1 "):
        read_mesh(path)

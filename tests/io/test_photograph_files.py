import numpy as np
import pytest
from PIL import ExifTags, Image

from core.errors import BadFileError
from core.io.input_files import find_inputs
from core.io.meshes import read_mesh
from core.io.photographs import read_focal_length, read_photograph

GRADIENT = np.arange(24 * 32).reshape(24, 32) // 4


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("L", ".jpg"), ("CMYK", ".JPEG"), ("RGBA", ".png"), ("P", ".png"), ("RGB", ".webp")],
)
def test_color_modes_are_read_as_rgb(mode, suffix, tmp_path):
    path = tmp_path / f"face{suffix}"
    Image.fromarray(GRADIENT.astype(np.uint8)).convert(mode).save(path, quality=98)
    image = read_photograph(path)
    assert image.shape == (24, 32, 3)
    assert np.abs(image - GRADIENT[..., None]).max() <= 4


def test_16_bit_values_are_scaled(tmp_path):
    Image.fromarray((GRADIENT * 257).astype(np.uint16)).save(tmp_path / "face.png")
    assert np.array_equal(read_photograph(tmp_path / "face.png")[..., 0], GRADIENT)


def test_transparent_pixels_become_grey(tmp_path):
    Image.new("RGBA", (4, 4), (255, 0, 0, 0)).save(tmp_path / "face.png")
    assert (read_photograph(tmp_path / "face.png") == 128).all()


def test_exif_gives_rotation_and_focal_length(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 26
    path = tmp_path / "face.jpg"
    Image.fromarray(np.rot90(GRADIENT).astype(np.uint8)).save(path, exif=exif, quality=98)
    assert np.abs(read_photograph(path)[..., 0] - GRADIENT).max() <= 4
    assert read_focal_length(path) == 26


@pytest.mark.parametrize("side", [9000, 24_000])
def test_oversized_image_is_refused_from_its_header(side, tmp_path):
    path = tmp_path / "face.jpg"
    Image.new("L", (17, 17)).save(path)
    path.write_bytes(path.read_bytes().replace(2 * (17).to_bytes(2), 2 * side.to_bytes(2)))
    with pytest.raises(BadFileError, match="65,000,000 pixels"):
        read_photograph(path)


@pytest.mark.parametrize(
    ("size", "expected_shape"),
    [((8192, 200), (100, 4096, 3)), ((5000, 1), (1, 4096, 3)), ((1, 20_000), (4096, 1, 3))],
)
def test_reduced_image_has_no_empty_side(size, expected_shape, tmp_path):
    Image.new("L", size).save(tmp_path / "face.png")
    assert read_photograph(tmp_path / "face.png").shape == expected_shape


def test_damaged_image_is_refused(tmp_path):
    (tmp_path / "face.png").write_bytes(b"not an image")
    with pytest.raises(BadFileError, match=r"face\.png: it is damaged"):
        read_photograph(tmp_path / "face.png")


def test_textures_are_not_inputs(tmp_path):
    (tmp_path / "maps").mkdir()
    (tmp_path / "head.mtl").write_text("newmtl a\nmap_Kd Skin.JPG\nbump maps/bump.png\n")
    names = ["head.obj", "skin.jpg", "maps/bump.png", "cut.vtk", "cut.png", "kin.jpg"]
    paths = [tmp_path / name for name in names]
    for path in paths:
        path.touch()
    assert [path.name for path in find_inputs(paths)] == ["head.obj", "cut.vtk", "kin.jpg"]
    assert [path.name for path in find_inputs([tmp_path])] == ["cut.vtk", "head.obj"]
    with pytest.raises(BadFileError, match=r"skin\.jpg is the texture of head\.mtl"):
        find_inputs([tmp_path / "skin.jpg"])


def test_photograph_is_refused_as_a_mesh(tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "face.png")
    with pytest.raises(BadFileError, match="cannot be measured or trained on"):
        read_mesh(tmp_path / "face.png")
    with pytest.raises(BadFileError, match="cannot be measured or trained on"):
        find_inputs([tmp_path])


@pytest.mark.parametrize("name", ["IMG_0001.HEIC", "face.bmp"])
def test_unsupported_image_error_names_the_supported_formats(name, tmp_path):
    (tmp_path / name).write_bytes(b"image data")
    with pytest.raises(BadFileError, match="save a photograph as JPEG, PNG or WebP"):
        read_mesh(tmp_path / name)

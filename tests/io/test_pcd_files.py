import struct

import numpy as np
import pytest
from pypcd4 import Encoding, PointCloud

from core.errors import BadFileError
from core.io.meshes import read_mesh

HEADER = (
    "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F {color_type}\n"
    "COUNT 1 1 1 1\nWIDTH {count}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {count}\nDATA {data}\n"
)


def write_pcd(directory, body, count=2, data="ascii", color_type="F"):
    path = directory / "scan.pcd"
    path.write_bytes(HEADER.format(count=count, data=data, color_type=color_type).encode() + body)
    return path


@pytest.mark.parametrize("encoding", [Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_binary_cloud_keeps_order_missing_points_and_colors(tmp_path, encoding):
    points = np.arange(300, dtype=np.float32).reshape(100, 3) // 7
    points[1] = np.nan
    packed_colors = np.full(100, 0xFF8A0203, np.uint32).view(np.float32)  # a signaling NaN
    cloud = PointCloud.from_points([*points.T, packed_colors], [*"xyz", "rgb"], [np.float32] * 4)
    cloud.save(tmp_path / "scan.pcd", encoding)
    mesh = read_mesh(tmp_path / "scan.pcd")
    assert np.array_equal(mesh.vertices, points, equal_nan=True)
    assert mesh.colors.tolist() == [[138, 2, 3]] * 100
    assert not len(mesh.triangles)


@pytest.mark.parametrize(
    ("color_type", "color"),
    [("U", 0xFF010203), ("F", 0xFF010203), ("F", struct.unpack("<f", b"\3\2\1\0")[0])],
)
def test_text_cloud_has_integer_or_float_colors(tmp_path, color_type, color):
    body = f"1   2\t3.5 {color} \r\nnan nan nan {color}\r\n".encode()
    mesh = read_mesh(write_pcd(tmp_path, body, color_type=color_type))
    assert np.array_equal(mesh.vertices, [[1, 2, 3.5], [np.nan] * 3], equal_nan=True)
    assert mesh.colors.tolist() == [[1, 2, 3]] * 2


@pytest.mark.parametrize(
    ("body", "count", "data", "expected_message"),
    [
        (b"1 2 3 0\n", 2, "ascii", "incomplete"),
        (b"1 2 3 0\n" * 3, 2, "ascii", "more rows than its 2 POINTS"),
        (bytes(16), 2, "binary", "incomplete"),
        (bytes(16), 10**8, "binary", "limit of 10,000,000 vertices"),
        (struct.pack("<II", 0, 2**31), 2, "binary_compressed", "limit of 1,024 MB"),
    ],
)
def test_cloud_with_wrong_size_is_rejected(tmp_path, body, count, data, expected_message):
    with pytest.raises(BadFileError, match=expected_message):
        read_mesh(write_pcd(tmp_path, body, count, data))

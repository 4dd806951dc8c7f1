import numpy as np
import pytest

from core.errors import BadFileError
from core.io.tps import read_tps, serialize_tps


def test_round_trip_keeps_missing_landmarks_and_neutralizes_fields_in_names(tmp_path, rng):
    points = rng.normal(0, 50, (4, 3))
    points[2] = np.nan
    path = tmp_path / "a.tps"
    path.write_bytes(b"".join(serialize_tps([("Борис\nLM3=2", points), ("nan", -points)])))
    first, second = read_tps(path)
    assert (first.id, second.id) == ("Борис LM3_2", "nan")
    assert "\nNA NA NA\n" in path.read_text("utf-8")
    np.testing.assert_allclose(first.points, points, rtol=1e-8)


def test_tpsdig_file_with_curves_decimal_commas_and_missing_codes(tmp_path):
    lines = ["lm=3", "1,5\t2", "-1.00000 -1.00000", "", "-1 4", "CURVES=1", "POINTS=1", "7 8"]
    lines += ["IMAGE=C:\\fotos\\Jörg.jpg", "ID=0", "SCALE=0,25", "COMMENT=LM=9"]
    path = tmp_path / "a.TPS"
    path.write_bytes("\r\n".join(lines).encode("cp1252"))
    [specimen] = read_tps(path)
    assert (specimen.id, specimen.image, specimen.scale) == ("0", "Jörg.jpg", 0.25)
    np.testing.assert_array_equal(specimen.points, [[1.5, 2], [np.nan, np.nan], [-1, 4]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2 3\n", "no line that starts with LM="),
        ("LM3=1\n1 2 3\nLM3=2\n1 2 3\nID=b\n", "specimen 2 has 1 landmarks after LM3=2"),
        ("LM3=1\n1 2\n", "expected 3 numbers"),
        ("LM=1\n1 x\n", "landmark 1 of specimen 1 is '1 x'"),
        ("LM=1\n1 2\nSCALE=0\n", "expected a positive number"),
    ],
)
def test_malformed_file_is_rejected_with_cause(tmp_path, content, message):
    path = tmp_path / "a.tps"
    path.write_text(content)
    with pytest.raises(BadFileError, match=message):
        read_tps(path)

import subprocess

import numpy as np
from imageio_ffmpeg import get_ffmpeg_exe

from core.io.video import write_video


def test_mp4_has_color_tags_that_match_its_samples(tmp_path):
    color = np.array([220, 60, 40])
    write_video(tmp_path / "a.mp4", [np.full((32, 32, 3), color, np.uint8)] * 2, 32, 32)
    command = [get_ffmpeg_exe(), "-i", tmp_path / "a.mp4", "-frames:v", "1", "-f", "rawvideo", "-"]
    decoded = subprocess.run(command, capture_output=True, check=True, timeout=60)
    assert b"yuv420p(tv, bt709/bt709/iec61966-2-1" in decoded.stderr
    assert b"colrnclx\0\x01\0\x0d\0\x01\0" in (tmp_path / "a.mp4").read_bytes()
    red, _, blue = color / 255
    luma = color / 255 @ [0.2126, 0.7152, 0.0722]
    expected = [
        16 + 219 * luma,
        128 + 224 * (blue - luma) / 1.8556,
        128 + 224 * (red - luma) / 1.5748,
    ]
    planes = np.split(np.frombuffer(decoded.stdout, np.uint8), [32 * 32, 32 * 32 + 16 * 16])
    assert np.allclose([plane.mean() for plane in planes], expected, atol=1.5)

"""Encode frames as an MP4 or a looping GIF with ffmpeg."""

import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from imageio_ffmpeg import get_ffmpeg_exe

from core.errors import StudioError
from core.mesh.mesh import Array
from core.storage.atomic import write_file_atomically

FRAMES_PER_SECOND = 25
# By default ffmpeg converts with BT.601 and writes no tags, and players then assume BT.709.
YUV_CONVERSION = "scale=out_color_matrix=bt709:out_range=tv:flags=accurate_rnd+full_chroma_int"
# Frames are sRGB: BT.709's primaries with the transfer function of IEC 61966-2-1.
COLOR_TAGS = "setparams=colorspace=bt709:color_primaries=bt709:color_trc=iec61966-2-1:range=tv"
OUTPUT_ARGUMENTS = {
    # Most players accept only yuv420p, which needs an even width and height.
    ".mp4": [
        "-vf",
        f"crop=trunc(iw/2)*2:trunc(ih/2)*2,{YUV_CONVERSION},format=yuv420p,{COLOR_TAGS}",
        "-movflags",
        "+write_colr",
        "-crf",
        "18",
        "-preset",
        "veryfast",
    ],
    ".gif": ["-vf", "split[a][b];[a]palettegen[p];[b][p]paletteuse", "-loop", "0"],
}


def write_video(
    path: Path,
    frames: Iterable[Array],
    width: int,
    height: int,
    frames_per_second: int = FRAMES_PER_SECOND,
) -> None:
    """Encode (`height`, `width`, 3) uint8 `frames`. If iterating raises, no file is left."""
    if (output_arguments := OUTPUT_ARGUMENTS.get(path.suffix.lower())) is None:
        raise StudioError(
            f"Cannot write {path.name}: its suffix is {path.suffix!r}; "
            f"use one of {', '.join(OUTPUT_ARGUMENTS)}."
        )
    input_arguments = [
        "-f",
        "rawvideo",
        "-pix_fmt",
        "rgb24",
        "-s",
        f"{width}x{height}",
        "-r",
        str(frames_per_second),
        "-i",
        "-",
    ]
    with write_file_atomically(path) as temporary_path:
        command = [
            get_ffmpeg_exe(),
            "-v",
            "error",
            *input_arguments,
            *output_arguments,
            f"file:{temporary_path.absolute()}",
        ]
        # imageio-ffmpeg's own writer does not report an ffmpeg failure.
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as ffmpeg:
            assert ffmpeg.stdin
            with suppress(BrokenPipeError):
                for frame in frames:
                    ffmpeg.stdin.write(frame.tobytes())
            stderr_lines = ffmpeg.communicate()[1].decode(errors="replace").strip().splitlines()
        if ffmpeg.returncode:
            reason = (
                stderr_lines[-1]
                if stderr_lines
                else f"ffmpeg exited with status {ffmpeg.returncode}"
            )
            raise StudioError(f"Cannot write {path.name}: {reason}.")

"""Mesh formats without a reader, listed so that they are reported instead of skipped."""

from collections.abc import Collection
from itertools import filterfalse
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from core.io.archives import is_hidden_member

_BLENDER_ADVICE = "convert it to GLB, OBJ or PLY with Blender"
_MESHLAB_ADVICE = "convert it to PLY or OBJ with MeshLab"
_CLOUD_COMPARE_ADVICE = "convert it to PLY with CloudCompare"
_SCANNER_ADVICE = "export it as OBJ or PLY from the scanner's software"
_UNPACK_ADVICE = "unpack it and open the mesh inside"
CONVERSION_ADVICE = {
    **dict.fromkeys((".fbx", ".usd", ".usda", ".usdc", ".abc", ".blend"), _BLENDER_ADVICE),
    **dict.fromkeys((".3ds", ".dae", ".3mf", ".x3d", ".x3dv", ".ctm", ".ptx"), _MESHLAB_ADVICE),
    **dict.fromkeys((".e57", ".las", ".laz"), _CLOUD_COMPARE_ADVICE),
    **dict.fromkeys((".tsb", ".tom", ".amf", ".3dm", ".splat", ".spz"), _SCANNER_ADVICE),
    **dict.fromkeys((".wrz", ".obj.gz", ".ply.gz", ".stl.gz", ".wrl.gz"), _UNPACK_ADVICE),
    **dict.fromkeys((".vtu", ".byu", ".mrb"), "save its surface as VTP or PLY with 3D Slicer"),
    ".drc": "convert it to PLY with draco_decoder",
    ".vrml": "rename it to .wrl",
}


def get_unsupported_suffix(path: Path) -> str:
    """Return the key of CONVERSION_ADVICE that `path` ends in, or an empty string."""
    name = path.name.lower()
    return next((suffix for suffix in CONVERSION_ADVICE if name.endswith(suffix)), "")


def is_unrelated_archive(path: Path, supported_suffixes: Collection[str]) -> bool:
    """Return True for a readable ZIP file that has no mesh among its members."""
    if path.suffix.lower() != ".zip":
        return False
    suffixes = (*supported_suffixes, *CONVERSION_ADVICE)
    try:
        with ZipFile(path) as archive:
            names = filterfalse(is_hidden_member, archive.namelist())
            return not any(name.lower().endswith(suffixes) for name in names)
    except (BadZipFile, OSError, ValueError, NotImplementedError):
        return False

"""Metadata that every mesh format preserves: provenance and coordinate system."""

import re
from dataclasses import replace

import numpy as np

from core.io.coordinate_systems import (
    get_coordinate_system,
    label_coordinate_system,
    parse_coordinate_system,
)
from core.mesh.mesh import Array, Mesh, is_marked

PROVENANCE_DEFAULTS = {"generated": False, "scanned": True, "sculpted": False}
"""The value of each provenance mask at an unmodified, scanned vertex."""
GENERATED_TAG = "Face Studio generated surface"
SPACE_TAG = re.compile(r"\bSPACE=(RAS|LPS)")


def get_provenance_masks(mesh: Mesh) -> dict[str, Array]:
    """Return a (V,) boolean array for each provenance value that `mesh` has."""
    return {name: mesh.values[name] > 0 for name in PROVENANCE_DEFAULTS if name in mesh.values}


def build_comments(mesh: Mesh, note: str) -> list[str]:
    """Return a file's header comments: `note` on one line, then the tags that `mesh` needs."""
    comments = [" ".join(note.split())]
    if is_marked(mesh, "generated") and GENERATED_TAG not in note:
        comments.append(GENERATED_TAG)
    if get_coordinate_system(mesh) == "RAS":
        comments.append("SPACE=RAS")
    return comments


def apply_comments(mesh: Mesh, header: str) -> Mesh:
    """Return `mesh` with the provenance and coordinate system tagged in `header`."""
    if GENERATED_TAG in header and "generated" not in mesh.values:
        mesh = replace(mesh, values=mesh.values | {"generated": np.ones(len(mesh.vertices), bool)})
    if space := SPACE_TAG.search(header):
        mesh = label_coordinate_system(mesh, parse_coordinate_system(space[1]))
    return mesh

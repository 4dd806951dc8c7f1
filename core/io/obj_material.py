"""Write the MTL file and the image of a textured OBJ file."""

import os
import re
from itertools import count
from pathlib import Path

from PIL import Image

from core.mesh.mesh import Array
from core.storage.outputs import is_recorded, write_output

MATERIAL_NAME = "skin"


def write_obj_material(obj_path: Path, image: Array) -> str:
    """Write `image` and an MTL file beside `obj_path`, and return the MTL file's name.

    Their names get a number if they are in use. The only files that are replaced are those that
    Face Studio wrote and that the file at `obj_path` refers to.
    """
    stem = re.sub(r"[^\w.-]", "_", obj_path.stem)
    for number in count(1):
        name = stem if number == 1 else f"{stem}-{number}"
        library_path = obj_path.with_name(f"{name}.mtl")
        image_path = obj_path.with_name(f"{name}.png")
        existing_paths = list(filter(os.path.lexists, (library_path, image_path)))
        if not existing_paths or (
            all(map(is_recorded, existing_paths)) and _refers_to_library(obj_path, library_path)
        ):
            break
    with write_output(image_path, "conversion") as temporary_path:
        Image.fromarray(image).save(temporary_path, compress_level=3)
    with write_output(library_path, "conversion") as temporary_path:
        temporary_path.write_text(
            f"newmtl {MATERIAL_NAME}\nKd 1 1 1\nKs 0 0 0\nmap_Kd {image_path.name}\n", "utf-8"
        )
    return library_path.name


def _refers_to_library(obj_path: Path, library_path: Path) -> bool:
    if not obj_path.is_file():
        return False
    with obj_path.open("rb") as file:
        first_statement = next((line for line in file if not line.startswith(b"#")), b"")
    return first_statement == f"mtllib {library_path.name}\n".encode()

"""Write ZIP archives and images in memory."""

from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from PIL import Image


def write_archive(path, members):
    """Write `members`, a dictionary of text or bytes by name, and return `path`."""
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def encode_png(pixels):
    content = BytesIO()
    Image.fromarray(np.array(pixels, np.uint8)).save(content, "PNG")
    return content.getvalue()

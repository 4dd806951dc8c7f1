"""Register an input file that is either a scan or a photograph."""

from pathlib import Path

from core.io.input_files import check_not_texture
from core.io.meshes import read_mesh
from core.io.photographs import has_photograph_suffix, read_focal_length, read_photograph
from core.registration.register import RegistrationOptions, register
from core.registration.result import Registration


def register_input(
    path: Path, options: RegistrationOptions, face_number: int | None = None
) -> Registration:
    """`face_number` chooses among a photograph's faces, from 1 at the left; a scan ignores it.

    Of `options`, a photograph uses only the template.
    """
    if not has_photograph_suffix(path):
        return register(read_mesh(path), options, name=path.name)
    # Imported here so that a command on scans does not load OpenCV.
    from core.registration.photograph.register import register_photograph, transfer_registration

    check_not_texture(path)
    registration = register_photograph(
        read_photograph(path),
        face_index=None if face_number is None else face_number - 1,
        focal_length_mm=read_focal_length(path),
        name=path.name,
    )
    return transfer_registration(registration, options.template)

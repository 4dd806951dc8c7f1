"""Load or create the template for a path."""

from pathlib import Path

from core.errors import StudioError
from core.io.meshes import read_mesh
from core.registration.custom_template import create_template
from core.template.template import Template, load_template


def open_template(path: Path | None, map_size: int | None = None, unwrap: str = "face") -> Template:
    """Return the template of a mesh, dataset, run or model, or the built-in one for None."""
    if path is None:
        return create_template(None, map_size, unwrap)
    if not path.is_dir():
        return create_template(read_mesh(path), map_size, unwrap, path.name)
    template_path = next(
        (
            candidate
            for candidate in (path / "template.npz", path / "model/template.npz")
            if candidate.exists()
        ),
        None,
    )
    if template_path is None:
        raise StudioError(f"{path} has no template.npz; expected a mesh, dataset, run or model.")
    if map_size or unwrap != "face":
        raise StudioError(
            f"The template of {path} has a fixed UV layout; "
            f"map_size={map_size} and unwrap={unwrap!r} cannot be applied."
        )
    return load_template(template_path)

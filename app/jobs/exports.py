"""Export jobs. Slow imports are deferred, so that they run off the GUI thread."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from app.jobs.heads import PosedHead
from core.errors import StudioError
from core.inference.heads.rig import create_posed_parts
from core.mesh.align import Transform
from core.mesh.mesh import Array, Mesh, Points
from core.template.template import Template

if TYPE_CHECKING:
    from core.models.model import LatentModel, Model
    from core.registration.result import Registration


@dataclass(frozen=True, eq=False)
class ExportableFace:
    """A registered face: (V, 3) `vertices` in mm, in the frame and topology of `template`."""

    template: Template
    vertices: Points
    colors: Array | None = None
    code: Array | None = None
    head: PosedHead | None = None
    """The head that is displayed instead of the template."""

    def apply_transform(self, transform: Transform) -> "ExportableFace":
        """Return this face and its head after the rigid `transform`."""
        head = self.head and replace(
            self.head, transform=self.head.transform.compose_with(transform)
        )
        return replace(self, vertices=transform(self.vertices), head=head)


def export_generated_mesh(face: ExportableFace, path: Path) -> None:
    from core.tasks.export import write_generated_mesh

    if face.head:
        export_head(face.head, path)
    else:
        write_generated_mesh(path, Mesh(face.vertices, face.template.triangles, face.colors))


def export_head(head: PosedHead, path: Path, registration: "Registration | None" = None) -> None:
    """Write `head` in the view's frame, or with `registration` in its scan's frame."""
    from core.tasks.export import write_head

    parts = {
        name: replace(part, vertices=head.transform(part.vertices))
        for name, part in create_posed_parts(head, head.face_vertices).items()
    }
    write_head(path, parts, registration)


def export_position_map(face: ExportableFace, path: Path) -> None:
    from core.tasks.export import write_position_map

    write_position_map(path, face.template, face.vertices)


def export_latent_code(model: "LatentModel | None", face: ExportableFace, path: Path) -> None:
    from core.tasks.export import write_code

    if model is None:
        raise StudioError(f"Cannot export the latent code to {path}: the model is still loading.")
    model.check_template(face.template)
    write_code(path, model.encode_face(face.vertices).code if face.code is None else face.code)


def export_expressions(model: "Model | None", face: ExportableFace, path: Path) -> None:
    from core.models.bundle import load_for
    from core.tasks.translate import write_expression_targets

    model = model or load_for("expression")
    model.check_template(face.template)
    vertices = face.head.face_vertices if face.head else face.vertices
    mesh = Mesh(vertices, face.template.triangles, face.colors)
    write_expression_targets(path, mesh, model, face.head)

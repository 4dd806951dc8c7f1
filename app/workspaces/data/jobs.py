"""Jobs of the Data workspace. They import slow libraries lazily, off the GUI thread."""

from dataclasses import dataclass
from pathlib import Path

from app.jobs import scans
from core.datasets.dataset import Dataset, Entry
from core.editing.document import Document
from core.errors import BadFileError, NoFaceError
from core.mesh.align import Transform, fit_procrustes
from core.mesh.mesh import Array, Mesh, Points
from core.mesh.render_buffers import RenderBuffers
from core.progress import ProgressGenerator
from core.template.template import Template


@dataclass(frozen=True, eq=False)
class EntryPreview:
    template: Template
    vertices: Points | None = None
    """(V, 3) the stored shape; None if the entry has none."""
    scanned: Array | None = None
    scan: RenderBuffers | None = None
    """None if the file cannot be read."""
    scan_transform: Transform | None = None
    """From `scan` to the frame of `vertices`, if it is known."""
    read_error: str = ""


def load_preview(dataset: Dataset, entry: Entry) -> ProgressGenerator[EntryPreview]:
    """Load the source scan of `entry` and its stored shape, as far as they exist."""
    template = dataset.template
    vertices = None
    scanned = None
    if entry.status in ("ok", "review"):
        vertices, scanned = dataset.load_shape(entry)
    assert dataset.preprocessing
    try:
        scan = yield from scans.read_scan(
            Path(dataset.preprocessing.source, entry.file), entry.file
        )
    except BadFileError as error:
        return EntryPreview(template, vertices, scanned, read_error=str(error))
    transform = None
    if vertices is not None:
        transform = entry.get_scan_transform() or _fit_scan_transform(
            dataset, entry, scan.mesh, vertices
        )
    return EntryPreview(template, vertices, scanned, scan.render_buffers, transform)


def _fit_scan_transform(
    dataset: Dataset, entry: Entry, mesh: Mesh, vertices: Points
) -> Transform | None:
    """Return the transform from `mesh` to `vertices`, for an `entry` that stores none."""
    assert dataset.preprocessing
    if dataset.preprocessing.registered:
        if len(mesh.vertices) != len(vertices):
            return None
        return fit_procrustes(mesh.vertices, vertices, allow_scaling=True)
    document = Document(
        mesh, unit=dataset.preprocessing.unit, landmark_constraints=entry.get_user_landmarks()
    )
    try:
        return scans.register_document(document, dataset.template).to_scan.invert()
    except NoFaceError:
        return None

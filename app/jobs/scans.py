"""Jobs on open scans. Slow imports are deferred, so that they run off the GUI thread."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from app.jobs.workers import (
    FILE_WORKER,
    REGISTRATION_WORKER,
    STARTER_WORKER,
    is_torch_loaded,
    load_registration,
    load_torch,
)
from core.editing import clean
from core.editing.document import Document
from core.io.meshes import read_mesh
from core.mesh.mesh import Array, Mesh, Points
from core.mesh.render_buffers import RenderBuffers, build_render_buffers
from core.mesh.thumbnail import render_thumbnail
from core.models.paths import read_bundle_files
from core.progress import Progress, ProgressGenerator
from core.template.template import Template, get_built_in_template

if TYPE_CHECKING:
    from core.inference.reconstruction import ModelOutput, Reconstruction
    from core.models.model import LatentModel, Model
    from core.registration.result import Registration


@dataclass(frozen=True, eq=False)
class RenderableScan:
    mesh: Mesh
    render_buffers: RenderBuffers


@dataclass(frozen=True, eq=False)
class ScanAnalysis:
    reconstruction: "Reconstruction"
    thumbnail: Array


def read_scan(path: Path | None, name: str) -> ProgressGenerator[RenderableScan]:
    """Read the mesh at `path`, or generate the sample scan if `path` is None."""
    yield Progress(f"Reading {name}", 0)
    if path:
        mesh = FILE_WORKER.call_function(read_mesh, path)
    else:
        mesh = FILE_WORKER.call_function(_create_sample_scan)
    return build_renderable_scan(mesh)


def build_renderable_scan(mesh: Mesh) -> RenderableScan:
    return RenderableScan(mesh, build_render_buffers(mesh))


def open_model(
    directory: Path | None, pretrained_task: str
) -> "ProgressGenerator[tuple[Model, dict[str, bytes]]]":
    """Load the model in `directory`, or the pretrained one of `pretrained_task` if it is None.

    Also return the contents of the files in `directory` by name, so that a project can store
    the model even if `directory` is later changed or deleted.
    """
    yield Progress("Loading the model", 0)
    load_torch()
    from core.models.bundle import load_for, parse_model

    if directory is None:
        return load_for(pretrained_task), {}
    files = read_bundle_files(directory)
    return parse_model(files, directory), files


def preload_libraries() -> None:
    """Import the modules of the registration results, and preload the worker's libraries."""
    # scipy's extensions import scipy.linalg.cython_lapack before its package. That deadlocks with
    # a thread that is importing the package, so acquire the package's import lock first.
    import scipy.linalg  # noqa: F401

    import core.inference.reconstruction  # noqa: F401

    REGISTRATION_WORKER.call_function(load_registration)


def apply_edit(
    document: Document, name: str, operation: Callable[[Document], Document]
) -> ProgressGenerator[Document]:
    yield Progress(name.capitalize(), 0)
    return operation(document)


def decimate_in_worker(mesh: Mesh) -> Mesh:
    return FILE_WORKER.call_function(clean.decimate_mesh, mesh)


def analyze_scan(
    source: "Document | Registration", name: str, model: "LatentModel | None"
) -> ProgressGenerator[ScanAnalysis]:
    """Register and reconstruct a scan's document, or reconstruct a photograph's registration.

    If `model` is None, the pretrained model is used, without loading torch in this process.
    """
    yield Progress(f"Finding the face in {name}", 0.1)
    from core.inference.reconstruction import create_reconstruction, run_model

    template = model.template if model else get_built_in_template()
    registration, thumbnail = REGISTRATION_WORKER.call_function(
        _register_source, source, name, context=template
    )
    # Caches are keyed by template identity, so replace the worker's unpickled copy.
    registration = replace(registration, template=template)
    face = (registration.vertices, registration.colors)
    if model:
        output = run_model(model, *face)
    elif is_torch_loaded():
        output = _run_starter(*face)
    else:
        output = STARTER_WORKER.call_function(_run_starter, *face)
    distances_mm = REGISTRATION_WORKER.call_function(
        registration.scan.measure_distances, output.vertices
    )
    reconstruction = create_reconstruction(registration, output, distances_mm, with_image=True)
    return ScanAnalysis(reconstruction, thumbnail)


def register_document(document: Document, template: Template) -> "Registration":
    registration = REGISTRATION_WORKER.call_function(
        _register_document, document, "the scan", context=template
    )
    return replace(registration, template=template)


def _create_sample_scan() -> Mesh:
    from core.synthetic.sample_scan import create_sample_scan

    return create_sample_scan()


def _register_document(template: Template, document: Document, name: str) -> "Registration":
    from core.registration.register import RegistrationOptions, register

    return register(
        document.mesh,
        RegistrationOptions(template, unit=document.unit),
        document.landmark_constraints,
        name,
    )


def _register_source(
    template: Template, source: "Document | Registration", name: str
) -> "tuple[Registration, Array]":
    """Return the registration of `source` on `template`, and its thumbnail."""
    if isinstance(source, Document):
        registration = _register_document(template, source, name)
    else:
        from core.registration.photograph.register import transfer_registration

        registration = transfer_registration(source, template)
    thumbnail = render_thumbnail(registration.vertices, template.triangles, registration.colors)
    return registration, thumbnail


def _run_starter(vertices: Points, colors: Array | None) -> "ModelOutput":
    from core.inference.reconstruction import run_model
    from core.models.bundle import load_model

    return run_model(load_model(), vertices, colors)

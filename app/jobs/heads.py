"""Bind rigs in the worker process. Slow imports are deferred, so that they run there."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from app.jobs.workers import REGISTRATION_WORKER
from core.inference.heads.rig_buffers import RigBuffers
from core.mesh.align import IDENTITY, Transform
from core.mesh.mesh import Array, Mesh, Points
from core.mesh.render_buffers import RenderBuffers
from core.progress import Progress, ProgressGenerator
from core.template.template import get_built_in_template

if TYPE_CHECKING:
    from core.registration.result import Registration

MAX_LIGHT_VERTEX_COUNT = 12_000


@dataclass(frozen=True, eq=False)
class LightScan:
    buffers: RenderBuffers
    to_scan: Transform
    """From the frame of `buffers` to that of the full scan."""


@dataclass(frozen=True, eq=False)
class RenderableHead:
    full: RigBuffers
    light: RigBuffers
    """The rig that is drawn during a drag. It is `full` if that is small enough."""
    is_scan: bool = False
    """True if the skin is a scan's own surface, and False for a whole head."""
    light_scan: LightScan | None = None
    """The undeformed skin of `light`, if that is a reduced copy of a scan."""


@dataclass(frozen=True, eq=False)
class PosedHead:
    """A head as it is displayed. It is a `HeadRig` with the displayed colors."""

    head: RenderableHead
    face_vertices: Points
    """(V, 3) on the template, in the rig's frame."""
    painted_parts: Mapping[str, Mesh] | None = None
    """Replace the same parts of the rig."""
    transform: Transform = IDENTITY
    """From the rig's frame to the view's."""

    @property
    def parts(self) -> Mapping[str, Mesh]:
        return {**self.head.full.rig.parts, **(self.painted_parts or {})}

    def deform(self, face_vertices: Points) -> dict[str, Points]:
        return self.head.full.rig.deform(face_vertices)


def bind_scan_head(
    scan: Mesh, registration: "Registration", name: str
) -> ProgressGenerator[RenderableHead]:
    yield Progress(f"Preparing {name} to move", 0.5)
    head = REGISTRATION_WORKER.call_function(_bind_scan_head, scan, registration)
    return _preload_deformation(head, registration.vertices)


def bind_whole_head(face_image: Array | None, seed: int) -> ProgressGenerator[RenderableHead]:
    """Return a head with the texture `face_image`, or else with the procedural skin of `seed`."""
    yield Progress("Completing the head", 0.5)
    head = REGISTRATION_WORKER.call_function(_bind_whole_head, face_image, seed)
    return _preload_deformation(head, get_built_in_template().vertices)


def _preload_deformation(head: RenderableHead, face_vertices: Points) -> RenderableHead:
    """Deform `head` once, so that the GUI thread finds its libraries and caches loaded."""
    head.light.rig.deform(face_vertices)
    return head


def _bind_scan_head(scan: Mesh, registration: "Registration") -> RenderableHead:
    from core.inference.heads.scan_rig import bind_scan

    full = RigBuffers(bind_scan(scan, registration))
    if len(scan.vertices) <= MAX_LIGHT_VERTEX_COUNT:
        return RenderableHead(full, full, is_scan=True)
    light = RigBuffers(bind_scan(scan, registration, MAX_LIGHT_VERTEX_COUNT))
    light_scan = LightScan(light.buffers["skin"], registration.to_scan)
    return RenderableHead(full, light, is_scan=True, light_scan=light_scan)


def _bind_whole_head(face_image: Array | None, seed: int) -> RenderableHead:
    from core.inference.heads.whole_head import create_whole_head

    template = get_built_in_template()
    buffers = RigBuffers(create_whole_head(template, template.vertices, face_image, seed))
    return RenderableHead(buffers, buffers)

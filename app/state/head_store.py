"""The rigs of the open scans and the whole heads, which all workspaces share."""

from collections import OrderedDict
from collections.abc import Callable, Mapping, MutableMapping
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from PySide6.QtCore import QObject, Signal

from app.jobs import heads
from app.jobs.heads import PosedHead, RenderableHead
from app.jobs.scheduler import JobScheduler
from app.state.scan_item import ScanItem
from core.editing.keyframe import ScannedSkin
from core.inference.heads.head_model import supports_heads
from core.inference.heads.part_blending import blend_parts
from core.mesh.mesh import Mesh, Points
from core.progress import ProgressGenerator
from core.template.template import Template

if TYPE_CHECKING:
    from core.registration.result import Registration

MAX_GENERATED_HEAD_COUNT = 24

type Skin = Registration | ScannedSkin | int
"""A registration with its texture, such a texture alone, or the seed of a procedural skin."""
type HeadCache = MutableMapping[Any, RenderableHead | None]

_scanned_skins: "WeakKeyDictionary[Registration, ScannedSkin]" = WeakKeyDictionary()


def get_portable_skin(skin: Skin) -> ScannedSkin | int:
    """Return `skin` without a reference to a scan. A registration always gives the same object."""
    if isinstance(skin, int | ScannedSkin):
        return skin
    return _scanned_skins.setdefault(skin, ScannedSkin(skin.face_image))


class HeadStore(QObject):
    """The first request for a head binds it in the background and returns None.

    A registration's heads are cached for its lifetime. If binding fails, the error is reported
    once and the head stays None.
    """

    head_bound = Signal()

    def __init__(self, jobs: JobScheduler) -> None:
        super().__init__()
        self._jobs = jobs
        self._scan_heads: HeadCache = WeakKeyDictionary()
        self._whole_heads: HeadCache = WeakKeyDictionary()
        self._generated_heads: OrderedDict[int, RenderableHead | None] = OrderedDict()
        """By seed, least recently requested first."""
        self._blend_parts = lru_cache(maxsize=1)(_blend_head_parts)

    def request_scan_head(
        self, item: ScanItem, registration: "Registration | None" = None
    ) -> RenderableHead | None:
        """Return the rig of `item` in the frame of `registration`, by default its own.

        A photograph's rig is a whole head with its texture.
        """
        registration = registration or item.registration
        if registration is None:
            return None
        if registration.source == "photo":
            return self.request_whole_head(registration.template, registration)
        bind_head = partial(heads.bind_scan_head, item.document.mesh, registration, item.name)
        return self._request_head(self._scan_heads, registration, bind_head)

    def request_whole_head(self, template: Template, skin: Skin = 0) -> RenderableHead | None:
        """Return a head with `skin` that follows any face on `template`; None if it is custom."""
        if not supports_heads(template):
            return None
        skin = get_portable_skin(skin)
        if not isinstance(skin, int):
            bind_head = partial(heads.bind_whole_head, skin.face_image, seed=0)
            return self._request_head(self._whole_heads, skin, bind_head)
        cache = self._generated_heads
        head = self._request_head(cache, skin, partial(heads.bind_whole_head, None, skin))
        cache.move_to_end(skin)
        if len(cache) > MAX_GENERATED_HEAD_COUNT:
            cache.popitem(last=False)
        return head

    def request_blended_head(
        self, template: Template, skin_weights: Mapping[Skin, float], face_vertices: Points
    ) -> PosedHead | None:
        """Return a whole head for (V, 3) `face_vertices`, with the weighted mean of the skins.

        The default skin stands in for a skin that is still being painted. Skins of weight 0 are
        requested too, so that they are ready when their weight rises.
        """
        default_head = self.request_whole_head(template)
        weighted_heads = [
            (self.request_whole_head(template, skin) or default_head, weight)
            for skin, weight in skin_weights.items()
        ]
        if default_head is None:
            return None
        parts = self._blend_parts(tuple(pair for pair in weighted_heads if pair[1] > 0))
        return PosedHead(default_head, face_vertices, parts)

    def discard_blend(self) -> None:
        """Release the last blend, which may contain the texture of a removed scan."""
        self._blend_parts.cache_clear()

    def _request_head(
        self,
        cache: HeadCache,
        key: object,
        bind_head: Callable[[], ProgressGenerator[RenderableHead]],
    ) -> RenderableHead | None:
        def on_success(head: RenderableHead) -> None:
            cache[key] = head
            self.head_bound.emit()

        if key not in cache:
            cache[key] = None
            self._jobs.submit_generator("heads", bind_head(), on_success)
        return cache[key]


def _blend_head_parts(weighted_heads: tuple[tuple[RenderableHead, float], ...]) -> dict[str, Mesh]:
    return blend_parts(
        [head.full.rig.parts for head, _ in weighted_heads],
        [weight for _, weight in weighted_heads],
    )

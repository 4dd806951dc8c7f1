"""State of the Morph workspace: blend sources, their weights, and keyframes."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import QObject, QTimer, Signal

from app.jobs.scheduler import JobScheduler
from app.state.dataset_store import DatasetStore
from app.state.error_reporter import ErrorReporter
from app.state.head_options import HeadOptions
from app.state.head_store import Skin, get_portable_skin
from app.state.model_store import ModelStore
from app.state.observable import Observable
from app.state.scan_item import ScanItem
from app.state.scan_store import ScanStore
from app.workspaces.morph import jobs as morph_jobs
from core.editing.keyframe import Keyframe
from core.mesh.mesh import Array
from core.mesh.thumbnail import render_thumbnail
from core.models.encoded_face import EncodedFace

if TYPE_CHECKING:
    from core.inference.latent_embedding import LatentEmbedding
    from core.inference.morph import BlendedFace, FaceBlender
    from core.models.model import LatentModel

MAX_SOURCE_COUNT = 4
DEFAULT_STD_SCALE = 0.8
THUMBNAIL_DEBOUNCE_MS = 300
EMPTY_THUMBNAIL = np.zeros((1, 1, 4), np.uint8)


@dataclass(frozen=True, eq=False)
class MorphSource:
    name: str
    face: EncodedFace
    thumbnail: Array
    item: ScanItem | None = None
    """The open scan that `face` encodes, if any."""
    label: str | None = None
    seed: int = 0
    """The seed of a random face, sampled from the distribution of `label`; 0 for other faces."""
    skin: Skin = 0
    thumbnail_face: EncodedFace | None = None
    """For a random face: the face that `thumbnail` shows."""


def _add_thumbnail(model: "LatentModel", source: MorphSource) -> MorphSource:
    vertices = model.decode(source.face.code)
    assert isinstance(source.skin, int)
    colors = morph_jobs.compute_skin_colors(model.template, source.skin)
    thumbnail = render_thumbnail(vertices, model.template.triangles, colors)
    return replace(source, thumbnail=thumbnail, thumbnail_face=source.face)


def _encode_keyframe(model: "LatentModel", keyframe: Keyframe) -> EncodedFace:
    code = model.encode(keyframe.vertices)
    return EncodedFace(code, keyframe.vertices - model.decode(code), keyframe.colors)


class MorphState(QObject):
    """Until `set_source` is called, `sources` holds the first open scans, then random faces."""

    sources_changed = Signal()
    embedding_changed = Signal()
    keyframes_changed = Signal()

    def __init__(
        self,
        jobs: JobScheduler,
        error_reporter: ErrorReporter,
        scan_store: ScanStore,
        model_store: ModelStore,
        dataset_store: DatasetStore,
        stored_keyframes: Observable[tuple[Keyframe, ...]],
    ) -> None:
        super().__init__()
        self.jobs = jobs
        self.error_reporter = error_reporter
        self.scan_store = scan_store
        self.model_store = model_store
        self.dataset_store = dataset_store
        self.sources: list[MorphSource] = []
        self.mode = Observable("two")
        """The number of blended sources: `two` or `four`."""
        self.position = Observable((0.5, 0.5))
        """`(x, y)` in [0, 1]. Sources A, B, C and D are at (0, 0), (1, 0), (0, 1) and (1, 1)."""
        self.separates_expression = Observable(False)
        self.expression_weight = Observable(0.5)
        """The weight of B's expression, used if `separates_expression` is set in mode `two`."""
        self.direction_offsets: Observable[dict[str, float]] = Observable({})
        """Offsets in standard deviations, keyed by embedding direction or `latent <index>`."""
        self.embedding: LatentEmbedding | None = None
        self._stored_keyframes = stored_keyframes
        self.keyframes: dict[Keyframe, EncodedFace] = {}
        """The stored keyframes that fit the model's template, with their encodings."""
        self.is_playing = Observable(False)
        self.loop_phase: Observable[float | None] = Observable(None)
        """The phase of the keyframe loop (period 1), or None while the loop is not shown."""
        self._keyframe_blender: FaceBlender | None = None
        self._embedding_inputs: tuple[object, ...] = ()
        self.std_scale = Observable(DEFAULT_STD_SCALE)
        self.head_options = HeadOptions()
        self.show_colors = Observable(True)
        self.map_kind = Observable("faces")
        """`faces` (the embedding), `position` or `normal`."""
        self._selected_sources: dict[int, MorphSource] = {}
        self._fallback_sources: list[MorphSource] = []
        self._blender: FaceBlender | None = None
        self._random_face_count = 0
        # Thumbnails render too slowly for every slider event, so rendering is debounced.
        self._thumbnail_timer = QTimer(self, singleShot=True)
        self._thumbnail_timer.timeout.connect(self._render_random_thumbnails)
        scan_store.scan_updated.connect(self._update_sources)
        scan_store.list_changed.connect(self._update_sources)
        model_store.model_changed.connect(self._reset_sources)
        stored_keyframes.changed.connect(self._encode_keyframes)
        self.mode.changed.connect(self._update_sources)
        self.separates_expression.changed.connect(self._separate_expressions)
        self.std_scale.changed.connect(self._rescale_random_faces)
        self._reset_sources()

    def compute_weights(self) -> list[float]:
        """Return one weight per blended source: linear for two, bilinear for four."""
        x, y = self.position.value
        if self.mode.value == "two":
            return [1 - x, x]
        return [(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y]

    def compute_blend(self) -> "BlendedFace | None":
        from core.inference.morph import compute_loop_weights

        if self._keyframe_blender and self.loop_phase.value is not None:
            return self._keyframe_blender.blend_faces(
                compute_loop_weights(len(self.keyframes), self.loop_phase.value)
            )
        if self._blender is None:
            return None
        directions = {
            f"latent {index}": axis
            for index, axis in enumerate(self._blender.model.code_distribution.axes)
        }
        directions |= self.embedding.directions if self.embedding else {}
        code_offset = sum(
            offset * directions[name]
            for name, offset in self.direction_offsets.value.items()
            if name in directions
        )
        expression_weights = None
        if self.separates_expression.value and self.mode.value == "two":
            expression_weights = [1 - self.expression_weight.value, self.expression_weight.value]
        return self._blender.blend_faces(
            self.compute_weights(),
            code_offset,
            raw_output=self.head_options.is_raw_output,
            expression_weights=expression_weights,
        )

    def compute_skin_weights(self) -> dict[Skin, float]:
        """Return the weight of each skin in the result of `compute_blend`."""
        from core.inference.morph import compute_loop_weights

        components: list[Mapping[Any, float]] = [
            {source.skin: 1.0} for source in self._get_active_sources()
        ]
        weights = self.compute_weights()
        if self.keyframes and self.loop_phase.value is not None:
            loop_weights = compute_loop_weights(len(self.keyframes), self.loop_phase.value)
            components = [
                keyframe.skin_weights for keyframe in compress(self.keyframes, loop_weights)
            ]
            weights = list(filter(None, loop_weights))
        skin_weights: dict[Skin, float] = defaultdict(float)
        for component, weight in zip(components, weights, strict=True):
            for skin, skin_weight in component.items():
                skin_weights[skin] += weight * skin_weight
        return skin_weights

    def get_unblended_scan(self) -> ScanItem | None:
        """Return the open scan that has weight 1, unless the keyframe loop is shown."""
        weights = self.compute_weights()
        if self.loop_phase.value is not None or max(weights) < 1:
            return None
        return self.sources[weights.index(1)].item

    def add_keyframe(self) -> None:
        if (blend := self.compute_blend()) is None:
            return
        skin_weights = {
            get_portable_skin(skin): weight
            for skin, weight in self.compute_skin_weights().items()
            if weight
        }
        keyframe = Keyframe(blend.vertices, blend.colors, skin_weights, self._blends_photograph())
        self._stored_keyframes.set_value((*self._stored_keyframes.value, keyframe))

    def clear_keyframes(self) -> None:
        self._stored_keyframes.set_value(())

    def show_embedded_face(self, index: int) -> None:
        """Load face `index` of the embedding as source B, and give it weight 1."""
        embedding = self.embedding
        model = self.model_store.model
        assert embedding
        assert model

        def load_source() -> MorphSource:
            source = MorphSource(
                embedding.names[index], embedding.load_face(index), EMPTY_THUMBNAIL, skin=int(index)
            )
            return _add_thumbnail(model, source)

        def on_success(result: MorphSource) -> None:
            self.set_source(1, result)
            self.position.set_value((1.0, 0.0))

        self.jobs.submit_function("faces", load_source, on_success, key=(self, "embedded face"))

    def get_scan_sources(self) -> list[MorphSource]:
        """Return a source for each open scan whose analysis has finished."""
        return [
            MorphSource(
                item.name,
                item.analysis.reconstruction.encoded_face,
                item.analysis.thumbnail,
                item,
                skin=item.analysis.reconstruction.registration,
            )
            for item in self.scan_store.items
            if item.analysis
        ]

    def set_source(self, index: int, source: MorphSource) -> None:
        self._selected_sources = dict(enumerate(self.sources)) | {index: source}
        self._update_sources()

    def create_random_source(self, label: str | None = None) -> MorphSource:
        """Sample a new face with `label`, which defaults to `neutral` if the model has it."""
        model = self.model_store.model
        assert model
        label = label or ("neutral" if "neutral" in model.code_distributions_by_label else None)
        self._random_face_count += 1
        seed = self._random_face_count
        face = self._sample_face(label, seed)
        return MorphSource(
            f"Random {seed}", face, EMPTY_THUMBNAIL, label=label, seed=seed, skin=seed
        )

    def resample_random_sources(self) -> None:
        """Resample each blended source that is not an open scan, or source B if all are scans."""
        active_sources = self._get_active_sources()
        if not active_sources:
            return
        indices = [index for index, source in enumerate(active_sources) if source.item is None]
        for index in indices or [1]:
            self.set_source(index, self.create_random_source())

    def _get_active_sources(self) -> list[MorphSource]:
        return self.sources[: len(self.compute_weights())]

    def _blends_photograph(self) -> bool:
        """Return whether the result of `compute_blend` may depend on a photograph."""
        if self.keyframes and self.loop_phase.value is not None:
            return any(keyframe.uses_photograph for keyframe in self.keyframes)
        sources = self._get_active_sources()
        if not self.separates_expression.value:
            sources = list(compress(sources, self.compute_weights()))
        return any(source.item and source.item.is_photograph for source in sources)

    def _encode_keyframes(self) -> None:
        """Update `keyframes` from the stored ones, reusing existing encodings."""
        model = self.model_store.model
        self.keyframes = {
            keyframe: self.keyframes.get(keyframe) or _encode_keyframe(model, keyframe)
            for keyframe in self._stored_keyframes.value
            if model and keyframe.vertices.shape == model.template.vertices.shape
        }
        self._keyframe_blender = None
        if model and self.keyframes:
            from core.inference.morph import FaceBlender

            self._keyframe_blender = FaceBlender(model, list(self.keyframes.values()))
        if len(self.keyframes) < 2:
            self.is_playing.set_value(False)
        self.keyframes_changed.emit()

    def update_embedding(self) -> None:
        """Recompute `embedding` in the background if the model or the dataset has changed."""
        model = self.model_store.model
        dataset = self.dataset_store.dataset
        inputs = (model, dataset and (dataset.directory, dataset.entries, dataset.attributes))
        if model is None or self.dataset_store.job or inputs == self._embedding_inputs:
            return

        def on_success(embedding: "LatentEmbedding") -> None:
            self.embedding = embedding
            self.embedding_changed.emit()

        self.jobs.discard_jobs((self, "embedded face"))
        self._embedding_inputs = inputs
        self.embedding = None
        self.embedding_changed.emit()
        generator = morph_jobs.compute_embedding(model, dataset)
        self.jobs.submit_generator("datasets", generator, on_success, key=(self, "embedding"))

    def _sample_face(self, label: str | None, seed: int) -> EncodedFace:
        from core.inference.morph import sample_random_face

        assert self.model_store.model
        rng = np.random.default_rng([4, seed])
        return sample_random_face(self.model_store.model, rng, label, self.std_scale.value)

    def _render_random_thumbnails(self) -> None:
        model = self.model_store.model
        assert model
        random_sources = [
            source
            for source in self._get_active_sources()
            if source.seed and source.thumbnail_face is not source.face
        ]
        if not random_sources:
            return

        def render_thumbnails() -> dict[EncodedFace, MorphSource]:
            return {source.face: _add_thumbnail(model, source) for source in random_sources}

        def on_success(sources_by_face: dict[EncodedFace, MorphSource]) -> None:
            self._transform_random_sources(lambda source: sources_by_face.get(source.face, source))

        self.jobs.submit_function("views", render_thumbnails, on_success, key=(self, "thumbnails"))

    def _rescale_random_faces(self) -> None:
        """Resample the random faces from their existing seeds with the current `std_scale`."""
        self._transform_random_sources(
            lambda source: replace(source, face=self._sample_face(source.label, source.seed))
        )
        self._thumbnail_timer.start(THUMBNAIL_DEBOUNCE_MS)

    def _transform_random_sources(self, transform: Callable[[MorphSource], MorphSource]) -> None:
        self._fallback_sources = [transform(source) for source in self._fallback_sources]
        self._selected_sources = {
            index: transform(source) if source.seed else source
            for index, source in self._selected_sources.items()
        }
        self._update_sources()

    def _reset_sources(self) -> None:
        """Discard all latent codes, which are valid for one model only."""
        self._selected_sources = {}
        self._fallback_sources = []
        self._blender = None
        self.jobs.discard_jobs((self, "separation"))
        self.keyframes = {}
        self._encode_keyframes()
        self.update_embedding()
        if model := self.model_store.model:
            model_labels = model.code_distributions_by_label
            self._fallback_sources = [
                self.create_random_source(label if label in model_labels else None)
                for label in (None, None, "happiness", "surprise")
            ]
        self._update_sources()

    def _update_sources(self) -> None:
        """Rebuild `sources` from, by priority, user selections, open scans and random faces."""
        if not self.model_store.model or not self._fallback_sources:
            return
        from core.inference.morph import FaceBlender

        scan_sources = self.get_scan_sources()
        self.sources = (scan_sources + self._fallback_sources[len(scan_sources) :])[
            :MAX_SOURCE_COUNT
        ]
        sources_by_item = {source.item: source for source in scan_sources}
        for index, source in self._selected_sources.items():
            if source.item is None:
                self.sources[index] = source
            elif source.item in sources_by_item:
                # The scan may have been analyzed again since it was selected.
                self.sources[index] = sources_by_item[source.item]
        faces = [source.face for source in self._get_active_sources()]
        self._blender = FaceBlender(self.model_store.model, faces)
        self._separate_expressions()
        self._thumbnail_timer.start(0)
        self.sources_changed.emit()

    def _separate_expressions(self) -> None:
        def on_error(message: str) -> None:
            self.error_reporter.report_error(message)
            self.separates_expression.set_value(False)

        key = (self, "separation")
        self.jobs.discard_jobs(key)
        if self._blender and self.separates_expression.value and self._blender.expressions is None:
            self.jobs.submit_function(
                "faces",
                partial(morph_jobs.separate_expressions, self._blender),
                on_success=lambda _: self.sources_changed.emit(),
                on_error=on_error,
                key=key,
            )

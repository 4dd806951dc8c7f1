"""The faces that Present offers: every open scan or photograph, and random people."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Signal

from app.jobs.heads import RenderableHead
from app.jobs.scans import ScanAnalysis
from app.jobs.scheduler import JobScheduler
from app.state.head_store import HeadStore, Skin
from app.state.model_store import ModelStore
from app.state.scan_item import ScanItem
from app.state.scan_store import ScanStore
from app.workspaces.present import jobs as present_jobs
from app.workspaces.present.jobs import EnhancedScan, Portrait, PresentedFace
from core.inference.heads.head_model import supports_heads

DEFAULT_PERSON_COUNT = 6
MAX_INVENTED_PERSON_COUNT = 3

type Source = ScanItem | int
"""An open scan or photograph, or the seed of a random person."""


@dataclass(eq=False)
class FaceEntry:
    """The results for one source. They are set as the background jobs complete."""

    source: Source
    face: PresentedFace | None = None
    portrait: Portrait | None = None
    enhanced_scan: EnhancedScan | None = None
    enhancement_error: str = ""
    requested_fields: set[str] = field(default_factory=set)

    @property
    def skin(self) -> Skin:
        if isinstance(self.source, int):
            return self.source
        assert self.face
        assert self.face.registration
        return self.face.registration

    @property
    def scan_item(self) -> ScanItem | None:
        """The source if it is a scan, and None for a photograph or a random person."""
        if isinstance(self.source, int) or self.source.is_photograph:
            return None
        return self.source


class FaceStore(QObject):
    changed = Signal()
    face_added = Signal(object)
    """The entry of a newly analyzed scan or photograph, or of an invented person, is ready."""

    def __init__(
        self,
        jobs: JobScheduler,
        scan_store: ScanStore,
        model_store: ModelStore,
        head_store: HeadStore,
    ) -> None:
        super().__init__()
        self._jobs = jobs
        self._scan_store = scan_store
        self._model_store = model_store
        self._head_store = head_store
        self._entries: dict[ScanAnalysis | int, FaceEntry] = {}
        """By a scan's analysis or by seed."""
        self._invented_seeds: list[int] = []
        self._next_seed = DEFAULT_PERSON_COUNT
        self._is_active = False
        self._models: tuple[object, ...] = ()
        for signal in (
            model_store.model_changed,
            model_store.translators_changed,
            scan_store.scan_updated,
            scan_store.list_changed,
            head_store.head_bound,
        ):
            signal.connect(self._update_entries)
        model_store.open_missing_translators()

    @property
    def entries(self) -> list[FaceEntry]:
        """The entries that have a face: scans and photographs first, then random people."""
        return [entry for entry in self._entries.values() if entry.face]

    def set_active(self, is_active: bool) -> None:
        """An inactive store drops the entries of closed scans, but starts no job."""
        self._is_active = is_active
        self._update_entries()

    def invent_person(self) -> None:
        self._invented_seeds = [*self._invented_seeds, self._next_seed][-MAX_INVENTED_PERSON_COUNT:]
        self._next_seed += 1
        self._update_entries()

    def remove_invented_people(self) -> None:
        self._invented_seeds = []
        self._update_entries()

    def request_head(self, entry: FaceEntry) -> RenderableHead | None:
        """Return the scan's own rig, or a whole head; None until it is bound."""
        assert self._model_store.model
        if isinstance(entry.source, int):
            return self._head_store.request_whole_head(self._model_store.model.template, entry.skin)
        return self._head_store.request_scan_head(entry.source)

    def request_enhancement(self, entry: FaceEntry) -> None:
        """Enhance the scan of `entry`, or a simulated scan if it has none."""
        enhancer = self._model_store.translators.get("enhance")
        model = self._model_store.model
        if not (self._is_active and enhancer and model and entry.face and entry.portrait):
            return
        if "enhanced_scan" in entry.requested_fields:
            return
        entry.requested_fields.add("enhanced_scan")
        if item := entry.scan_item:
            job = present_jobs.enhance_scan(enhancer.model, item.document)
        else:
            job = present_jobs.enhance_simulated_scan(
                enhancer.model, model.template, entry.face, self.request_head(entry)
            )
        self._jobs.submit_generator(
            "faces",
            job,
            partial(self._store_result, entry, "enhanced_scan"),
            partial(self._store_result, entry, "enhancement_error"),
            key=entry,
            supersede=False,
        )

    def _update_entries(self, _item: ScanItem | None = None) -> None:
        model = self._model_store.model
        translators = self._model_store.translators
        translator = translators.get("expression")
        if not (model and translator):
            self._replace_entries({})
            self.changed.emit()
            return
        models = (model, translator, translators.get("enhance"))
        reusable_entries = self._entries if models == self._models else {}
        self._models = models
        sources: dict[ScanAnalysis | int, Source] = {
            item.analysis: item
            for item in self._scan_store.items
            if item.analysis and not item.is_simulated
        }
        sources |= {seed: seed for seed in (*range(DEFAULT_PERSON_COUNT), *self._invented_seeds)}
        entries = {
            key: reusable_entries.get(key) or FaceEntry(source) for key, source in sources.items()
        }
        self._replace_entries(entries)
        for key, entry in entries.items() if self._is_active else ():
            if entry.face is None:
                face_source = key if isinstance(key, int) else key.reconstruction
                build_face = present_jobs.build_presented_face
                self._request_field(
                    entry, "face", partial(build_face, model, translator.model, face_source)
                )
            elif (head := self.request_head(entry)) or not (
                entry.scan_item or supports_heads(model.template)
            ):
                create_portrait = partial(
                    present_jobs.create_portrait, model.template, entry.face, head
                )
                self._request_field(entry, "portrait", create_portrait)
        self.changed.emit()

    def _replace_entries(self, entries: dict[ScanAnalysis | int, FaceEntry]) -> None:
        for entry in set(self._entries.values()) - set(entries.values()):
            self._jobs.discard_jobs(entry)
        self._entries = entries

    def _request_field(self, entry: FaceEntry, name: str, compute: Callable[[], Any]) -> None:
        if name not in entry.requested_fields:
            entry.requested_fields.add(name)
            on_success = partial(self._store_result, entry, name)
            self._jobs.submit_function("faces", compute, on_success, key=entry, supersede=False)

    def _store_result(self, entry: FaceEntry, name: str, value: object) -> None:
        setattr(entry, name, value)
        self._update_entries()
        if name == "portrait" and entry.source not in range(DEFAULT_PERSON_COUNT):
            self.face_added.emit(entry)

"""`prepare`: create a dataset from a directory of scans, and keep it up to date."""

import time
import uuid
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from PIL import Image

from core.datasets.dataset import (
    DESCRIPTOR_SUFFIX,
    Dataset,
    Entry,
    PreprocessingConfig,
    delete_shape_files,
    get_shape_path,
    is_dataset,
    open_dataset,
    store_shape,
    update_manifest,
)
from core.datasets.filename_parsing import AmbiguousNamesError
from core.datasets.point_clouds import store_point_cloud
from core.datasets.same_person import group_subjects, load_descriptors, store_descriptor
from core.datasets.scan_discovery import (
    DiscoveredScans,
    collect_attributes,
    discover_scans,
    merge_discovered_scans,
)
from core.datasets.split import compute_digest, extend_split, parse_split
from core.errors import BadFileError, NoFaceError, StudioError
from core.io.meshes import read_mesh
from core.mesh.mesh import is_marked
from core.mesh.thumbnail import render_thumbnail
from core.parallel import pool
from core.progress import Progress, ProgressGenerator
from core.registration.preregistered_meshes import align_preregistered_mesh, build_mean_template
from core.registration.quality import compute_review_score
from core.registration.register import RegistrationOptions, register
from core.registration.template_loading import open_template
from core.registration.user_landmarks import find_landmark_files, read_user_landmarks
from core.registration.version import REGISTRATION_VERSION
from core.storage.atomic import (
    check_path_unused,
    create_directory_atomically,
    write_file_atomically,
)
from core.storage.locks import acquire_write_lock
from core.template.hierarchy import add_mesh_hierarchy
from core.template.template import Template

SAVE_INTERVAL_SECONDS = 2
THUMBNAIL_SIZE = 128
OUTDATED_REASON = (
    "an earlier version registered it with other landmarks, and its file is missing; "
    "restore the file, then include it"
)
AMBIGUOUS_REASON = "its name is ambiguous; check its subject, then include it"


@dataclass(frozen=True)
class PrepareOptions:
    """The options of `prepare`. A dataset stores them for scans that are added later."""

    registered: bool = False
    method: str | None = None
    unit: str | None = None
    template: Path | None = None
    map_size: int | None = None
    unwrap: str = "face"
    pattern: str | None = None
    table: Path | None = None
    split: str | None = None
    """The text that `parse_split` reads."""


def create_dataset(
    output_directory: Path, source: Path, discovered: DiscoveredScans, options: PrepareOptions
) -> ProgressGenerator[Dataset]:
    """Create a dataset whose entries all have the status `waiting`."""
    check_path_unused(output_directory)
    if discovered.ambiguity:
        raise AmbiguousNamesError(discovered.ambiguity.message)
    split_fractions = parse_split(options.split)
    yield Progress("Preparing the template", 0)
    config = _create_config(source, options)
    entries = discovered.entries
    if options.registered and options.template is None:
        paths = [source / entry.file for entry in entries]
        neutral_paths = [source / entry.file for entry in entries if entry.label == "neutral"]
        template, mm_per_unit = build_mean_template(
            neutral_paths, paths, options.map_size, options.unwrap
        )
        config = replace(config, unknown_unit_mm=mm_per_unit)
    else:
        template = open_template(options.template, options.map_size, options.unwrap)
    split = extend_split({}, (entry.subject for entry in entries), fractions=split_fractions)
    with create_directory_atomically(output_directory) as directory:
        add_mesh_hierarchy(template).save(directory / "template.npz")
        Dataset(
            directory,
            uuid.uuid4().hex[:16],
            entries,
            split,
            config,
            collect_attributes(entries, discovered),
            provisional_subjects=sorted(split),
            warnings=discovered.warnings,
            split_fractions=split_fractions,
        ).save_manifest()
    return open_dataset(output_directory)


def _discover_source_scans(
    source: Path, preparation: PreprocessingConfig, known_entries: list[Entry]
) -> DiscoveredScans:
    table = Path(preparation.table) if preparation.table else None
    return discover_scans(source, preparation.pattern, table, known_entries)


def add_new_scans(dataset: Dataset) -> Dataset:
    """Return `dataset` with its source's new scans. Those with ambiguous names are excluded."""
    config = dataset.preprocessing
    assert config
    discovered = _discover_source_scans(Path(config.source), config, dataset.entries)
    entries = [
        replace(entry, excluded=True, reason=AMBIGUOUS_REASON)
        if entry.key in discovered.ambiguous_keys
        else entry
        for entry in discovered.entries
    ]
    return merge_discovered_scans(dataset, replace(discovered, entries=entries), rename=False)


def prepare_dataset(
    source: Path,
    output_directory: Path,
    options: PrepareOptions,
    landmarks: Path | None = None,
    scheduler: str | None = None,
) -> ProgressGenerator[Dataset]:
    """Create a dataset from the scans in `source`, or update an existing one."""
    yield Progress("Listing the scans", 0)
    existing = open_dataset(output_directory) if is_dataset(output_directory) else None
    config = (
        _update_config(existing, source, options) if existing else _create_config(source, options)
    )
    discovered = _discover_source_scans(source, config, existing.entries if existing else [])
    if discovered.ambiguity:
        raise AmbiguousNamesError(discovered.ambiguity.message)
    landmark_paths = find_landmark_files(
        [source / entry.file for entry in discovered.entries], landmarks
    )
    entries = [
        replace(
            entry,
            landmarks=Entry.serialize_landmarks(read_user_landmarks(path, source / entry.file)),
        )
        if path
        else entry
        for entry, path in zip(discovered.entries, landmark_paths, strict=True)
    ]
    discovered = replace(discovered, entries=entries)
    if existing:
        rename = bool(options.pattern or options.table)
        update_manifest(
            output_directory,
            lambda old: merge_discovered_scans(
                replace(old, preprocessing=config), discovered, rename
            ),
        )
    else:
        yield from create_dataset(output_directory, source, discovered, options)
    return (yield from process_pending_scans(output_directory, scheduler))


def _create_config(source: Path, options: PrepareOptions) -> PreprocessingConfig:
    return PreprocessingConfig(
        source=str(source.resolve()),
        registered=options.registered,
        method=options.method or PreprocessingConfig.method,
        unit=options.unit,
        pattern=options.pattern,
        table=str(options.table.resolve()) if options.table else None,
    )


def _update_config(dataset: Dataset, source: Path, options: PrepareOptions) -> PreprocessingConfig:
    """Return the dataset's stored config, overridden by those of `options` that are set."""
    stored = dataset.preprocessing
    requested = _create_config(source, options)
    if not stored or not (stored.source == requested.source or _has_moved(dataset, stored, source)):
        raise StudioError(
            f"{dataset.directory} was not made from {source}; write to a new dataset."
        )
    template = dataset.template
    if (
        (options.template and not open_template(options.template).has_same_topology(template))
        or options.map_size not in (None, template.map_size)
        or (requested.registered and not stored.registered)
    ):
        raise StudioError(f"{dataset.directory} has another template; write to a new dataset.")
    if options.split and parse_split(options.split) != dataset.split_fractions:
        raise StudioError(
            f"{dataset.directory} has another split than {options.split}, and its subjects cannot "
            "move; write to a new dataset."
        )
    naming = requested if requested.pattern or requested.table else stored
    return replace(
        stored,
        source=requested.source,
        method=options.method or stored.method,
        unit=requested.unit or stored.unit,
        pattern=naming.pattern,
        table=naming.table,
    )


def _has_moved(dataset: Dataset, config: PreprocessingConfig, source: Path) -> bool:
    """Return whether `source` is the dataset's source directory at a new path."""
    if Path(config.source).exists():
        return False
    return any((source / entry.file).exists() for entry in dataset.entries)


def process_pending_scans(
    directory: Path, scheduler: str | None = None, entry_key: str | None = None
) -> ProgressGenerator[Dataset]:
    """Process the scans that are new or have changed, or just the entry whose key is given.

    In both cases, scans that an earlier version registered are registered again.
    """
    with acquire_write_lock(directory):
        dataset = open_dataset(directory)
        config = dataset.preprocessing
        if config is None:
            return dataset
        entries = dataset.entries
        pending_indices = []
        for index, entry in enumerate(entries):
            if entry_key not in (None, entry.key) and not _is_outdated(config, entry):
                continue
            fingerprint = _compute_fingerprint(config, entry)
            if _is_stale(directory, entry, fingerprint):
                entries[index] = replace(entry, status="waiting", fingerprint=fingerprint)
                if not entry.excluded:
                    pending_indices.append(index)
        if pending_indices:
            # What is still outdated has lost its file, and must not mix with the new results.
            for index, entry in enumerate(entries):
                if _is_outdated(config, entry) and entry.reason != OUTDATED_REASON:
                    entries[index] = replace(entry, excluded=True, reason=OUTDATED_REASON)
        dataset.save_manifest()
        for entry in entries:
            if entry.status == "failed" or (entry.status == "missing" and not entry.fingerprint):
                delete_shape_files(directory, entry.key)
        process_scan = partial(_process_scan, directory.resolve(), config, dataset.template)
        pending_entries = [entries[index] for index in pending_indices]
        completed_count = 0
        save_time = time.monotonic()
        try:
            with closing(pool.map_unordered(process_scan, pending_entries, scheduler)) as results:
                for completed in results:
                    for job_index, entry in completed:
                        entries[pending_indices[job_index]] = entry
                    completed_count += len(completed)
                    if time.monotonic() - save_time > SAVE_INTERVAL_SECONDS:
                        dataset.save_manifest()
                        save_time = time.monotonic()
                    message = f"Prepared {completed_count} of {len(pending_entries)} scans"
                    yield Progress(message, completed_count / len(pending_entries))
        finally:
            dataset.save_manifest()
        is_complete = all(entry.status != "waiting" or entry.excluded for entry in entries)
        if dataset.provisional_subjects and is_complete:
            dataset = yield from _finalize_split(dataset)
            dataset.save_manifest()
    return dataset


def _finalize_split(dataset: Dataset) -> ProgressGenerator[Dataset]:
    """Return `dataset` with each provisional subject in the split of those who look like it."""
    provisional = set(dataset.provisional_subjects)
    scans = yield from load_descriptors(dataset)
    groups = [group for group in group_subjects(scans) if provisional.intersection(group)]
    split = dataset.split
    if groups:
        fixed = {name: split[name] for name in split if name not in provisional}
        split = extend_split(
            fixed,
            (entry.subject for entry in dataset.entries),
            groups,
            fractions=dataset.split_fractions,
        )
    # A subject whose scans are all excluded has not been compared yet.
    waiting = {entry.subject for entry in dataset.entries if entry.status == "waiting"}
    processed = {entry.subject for entry in dataset.entries if entry.status != "waiting"}
    unchecked = provisional & (waiting - processed)
    return replace(dataset, split=split, provisional_subjects=sorted(unchecked))


def _is_outdated(config: PreprocessingConfig, entry: Entry) -> bool:
    """Return whether the entry's shape comes from an earlier REGISTRATION_VERSION."""
    has_registered_shape = entry.status in ("ok", "review") and not config.registered
    return has_registered_shape and not entry.fingerprint.endswith(f"-{REGISTRATION_VERSION}")


def _is_stale(directory: Path, entry: Entry, fingerprint: str) -> bool:
    if entry.status == "missing" or not fingerprint:
        return False
    paths = (get_shape_path(directory, entry.key, suffix) for suffix in (".npy", DESCRIPTOR_SUFFIX))
    is_incomplete = entry.is_usable and not all(path.exists() for path in paths)
    return is_incomplete or entry.status == "waiting" or fingerprint != entry.fingerprint


def _compute_fingerprint(config: PreprocessingConfig, entry: Entry) -> str:
    """Return a hash of all that the result depends on, or "" if the file is missing."""
    path = Path(config.source, entry.file)
    if not path.exists():
        return ""
    metadata = path.stat()
    inputs = (metadata.st_size, metadata.st_mtime_ns, config.method, config.unit, entry.landmarks)
    digest = compute_digest(repr(inputs))
    return digest if config.registered else f"{digest}-{REGISTRATION_VERSION}"


def _process_scan(
    directory: Path, config: PreprocessingConfig, template: Template, entry: Entry
) -> Entry:
    status = "ok"
    reason = ""
    review_score = 0.0
    entry = replace(entry, surface_mm=None, scan_transform=None)
    path = Path(config.source, entry.file)
    try:
        mesh = read_mesh(path)
        if is_marked(mesh, "generated"):
            raise BadFileError(f"{entry.file} is marked as generated, so it is not a scan.")
        if config.registered:
            vertices, scanned, unit = align_preregistered_mesh(
                mesh, template, entry.file, config.unit, config.unknown_unit_mm
            )
        else:
            options = RegistrationOptions(template, config.method, config.unit)
            registration = register(mesh, options, entry.get_user_landmarks(), entry.file)
            vertices = registration.vertices
            scanned = registration.scanned
            unit = registration.unit
            status = registration.status
            reason = registration.reason
            assert registration.quality_metrics
            review_score = compute_review_score(registration.quality_metrics)
            entry = replace(
                entry,
                surface_mm=round(registration.surface_mm, 4),
                scan_transform=Entry.serialize_transform(registration.to_scan.invert()),
            )
            if registration.point_cloud is not None:
                store_point_cloud(directory, entry.key, registration.point_cloud)
    except (BadFileError, NoFaceError) as error:
        if not path.exists():  # the source was unmounted during this run, so the scan keeps waiting
            return entry
        delete_shape_files(directory, entry.key)
        return replace(entry, status="failed", reason=str(error), review_score=0.0)
    store_shape(directory, entry.key, vertices, scanned)
    store_descriptor(directory, entry.key, vertices, scanned, template)
    thumbnail = render_thumbnail(vertices, template.triangles, scanned=scanned, size=THUMBNAIL_SIZE)
    with write_file_atomically(get_shape_path(directory, entry.key, ".png")) as temporary_path:
        Image.fromarray(thumbnail).save(temporary_path, compress_level=1)
    return replace(
        entry, status=status, reason=reason, review_score=round(review_score, 3), unit=unit.name
    )

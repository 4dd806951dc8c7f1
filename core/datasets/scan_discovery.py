"""List a source directory's scans, and merge that list into an existing dataset."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from core.datasets import filename_parsing
from core.datasets.dataset import Dataset, Entry, ScanMetadata
from core.datasets.name_tokens import get_subject_key
from core.datasets.split import choose_shared_split, compute_digest
from core.datasets.subject_attributes import SubjectAttributes, parse_attributes
from core.datasets.subject_table import read_records
from core.errors import StudioError
from core.io.meshes import find_meshes


@dataclass(frozen=True)
class DiscoveredScans:
    entries: list[Entry]
    attributes: dict[str, dict[str, float]] = field(default_factory=dict)
    """By the entry's key."""
    warnings: list[str] = field(default_factory=list)
    """One for each file and table column that is skipped."""
    ambiguity: filename_parsing.Ambiguity | None = None
    """If set, the entries in `ambiguous_keys` have only the likelier of two interpretations."""
    ambiguous_keys: frozenset[str] = frozenset()


def discover_scans(
    directory: Path,
    pattern: str | None = None,
    table: Path | None = None,
    known_entries: Sequence[Entry] = (),
) -> DiscoveredScans:
    """Return an entry for each scan in `directory`, named by its path, `pattern` or `table`.

    `known_entries` are those of the dataset that is being updated.
    """
    if not directory.is_dir():
        raise StudioError(f"{directory} is not a directory.")
    files = find_meshes([directory])
    known = {directory / entry.file: entry for entry in known_entries}
    attributes = SubjectAttributes()
    ambiguity = None
    ambiguous_files = []
    if table:
        metadata_by_path = filename_parsing.read_metadata_table(
            directory, files, table, known.keys() - files
        )
        attributes = parse_attributes(read_records(table), table.name)
    elif pattern:
        metadata_by_path = filename_parsing.parse_metadata_with_pattern(directory, files, pattern)
    else:
        parser = filename_parsing.NameParser(directory, files)
        # A dataset that has ambiguous names already has also chosen their interpretation.
        metadata_by_path = max(
            (parser.get_metadata(index) for index in (0, -1)),
            key=lambda candidate: _count_matching_subjects(candidate, known),
        )
        ambiguous_files = [path for path in parser.ambiguous_files if path not in known]
        if (
            ambiguous_files
            and not filename_parsing.NameParser(directory, list(known)).ambiguous_files
        ):
            ambiguity = parser.ambiguity
    relative_paths = {path: path.relative_to(directory).as_posix() for path in files}
    entries = [
        _create_entry(metadata_by_path[path], relative_paths[path])
        for path in sorted(metadata_by_path, key=relative_paths.__getitem__)
    ]
    reason = f"{table.name} does not list it" if table else "it does not fit the pattern"
    file_warnings = [
        f"{relative_paths[path]} is left out: {reason}."
        for path in files
        if path not in metadata_by_path
    ]
    return DiscoveredScans(
        entries,
        attributes={
            entry.key: attributes.by_subject.get(get_subject_key(entry.subject), {})
            for entry in entries
        },
        warnings=attributes.warnings + file_warnings,
        ambiguity=ambiguity,
        ambiguous_keys=frozenset(
            compute_digest(relative_paths[path]) for path in ambiguous_files if ambiguity
        ),
    )


def _create_entry(metadata: ScanMetadata, relative_path: str) -> Entry:
    return Entry(
        subject=metadata.subject,
        label=metadata.label,
        quality=metadata.quality,
        key=compute_digest(relative_path),
        file=relative_path,
    )


def _count_matching_subjects(
    metadata_by_path: dict[Path, ScanMetadata], known: dict[Path, Entry]
) -> int:
    return sum(
        get_subject_key(metadata.subject) == get_subject_key(known[path].subject)
        for path, metadata in metadata_by_path.items()
        if path in known
    )


def collect_attributes(
    entries: Sequence[Entry], discovered: DiscoveredScans
) -> dict[str, dict[str, float]]:
    """Return the table's attributes by subject, for subjects with a scan in `discovered`."""
    return {
        entry.subject: discovered.attributes[entry.key]
        for entry in entries
        if discovered.attributes.get(entry.key)
    }


def merge_discovered_scans(dataset: Dataset, discovered: DiscoveredScans, rename: bool) -> Dataset:
    """Return `dataset` with the `discovered` scans. Its other entries become `missing`.

    Known scans keep their subject, label and quality unless `rename` is true.
    """
    assert dataset.preprocessing
    source = Path(dataset.preprocessing.source)
    known = {entry.key: entry for entry in dataset.entries}
    spellings = {get_subject_key(subject): subject for subject in dataset.split}
    if not rename:
        spellings |= _map_to_stored_subjects(dataset, discovered)
    entries = {}
    for new_entry in discovered.entries:
        subject_key = get_subject_key(new_entry.subject)
        subject = spellings.get(subject_key, new_entry.subject)
        entry = known.get(new_entry.key) or replace(new_entry, subject=subject)
        if entry.status == "missing":
            entry = replace(entry, status="waiting")
        if rename:
            subject = entry.subject if get_subject_key(entry.subject) == subject_key else subject
            entry = replace(
                entry, subject=subject, label=new_entry.label, quality=new_entry.quality
            )
        entries[new_entry.key] = replace(entry, landmarks=new_entry.landmarks or entry.landmarks)
    unlisted = {
        key: _mark_missing(source, entry) for key, entry in known.items() if key not in entries
    }
    merged = list((known | unlisted | entries).values())
    return replace(
        dataset,
        entries=merged,
        attributes=collect_attributes(merged, discovered),
        warnings=discovered.warnings,
    )


def _map_to_stored_subjects(dataset: Dataset, discovered: DiscoveredScans) -> dict[str, str]:
    """Return, by subject key in `discovered`, the subject under which `dataset` has that person.

    The two differ after an edit, and where an earlier version parsed the names differently.
    """
    known = {entry.key: entry.subject for entry in dataset.entries}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in discovered.entries:
        if entry.key in known:
            counts[get_subject_key(entry.subject)][known[entry.key]] += 1
    mapping = {}
    for key, subjects in counts.items():
        candidates = [name for name in subjects if get_subject_key(name) == key] or list(subjects)
        split_name = choose_shared_split({dataset.split[name] for name in candidates})
        mapping[key] = max(
            candidates, key=lambda name: (dataset.split[name] == split_name, subjects[name])
        )
    return mapping


def _mark_missing(source: Path, entry: Entry) -> Entry:
    """Return `entry` as `missing`. Its results are cleared only if its file is deleted."""
    path = source / entry.file
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        # An empty fingerprint makes `process_pending_scans` delete the entry's files.
        return replace(
            entry,
            status="missing",
            reason="",
            review_score=0.0,
            landmarks={},
            fingerprint="",
            surface_mm=None,
            scan_transform=None,
        )
    except OSError:  # possibly transient, so the file may still exist
        return entry
    return replace(entry, status="missing")

"""Get each scan's subject, label and quality from its path, a pattern or a table."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from core.datasets.dataset import ScanMetadata
from core.datasets.name_layouts import infer_layout
from core.datasets.name_patterns import derive_pattern, match_pattern, remove_suffix
from core.datasets.name_tokens import QUALITIES, get_subject_key
from core.datasets.subject_attributes import parse_attributes
from core.datasets.subject_table import read_records
from core.errors import StudioError

# The codes that public datasets use for each expression label.
EXPRESSION_CODES = {
    "neutral": ("ne", "n_n"),
    "anger": ("an", "e_anger"),
    "disgust": ("di", "e_disgust"),
    "fear": ("fe", "e_fear"),
    "happiness": ("ha", "e_happy"),
    "sadness": ("sa", "e_sadness"),
    "surprise": ("su", "e_surprise"),
}
# Regular expressions that are matched against the end of a path without its suffix.
PUBLIC_DATASET_PATTERNS = {
    "BU-3DFE": r"/(?P<subject>[FM]\d{4})_(?P<code>NE|AN|DI|FE|HA|SA|SU)\d\d[A-Z]{2}_\w+",
    "FRGC": r"/(?P<subject>\d{5})d\d+",
    "Bosphorus": r"/(?P<subject>bs\d{3})_(?P<code>[A-Z]+_\w+)_\d+",
    "FaceScape": r"/(?P<subject>\d+)/models_reg/\d+_(?P<label>\w+)",
    "CoMA": r"/(?P<subject>FaceTalk_\w+)/(?P<label>\w+)/(?P=label)\.\d+",
}
SPREADSHEET_ERROR = r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|#+)"


def _create_metadata(fields: dict[str, str], location: str) -> ScanMetadata:
    code = fields.get("code", "").lower()
    quality = fields.get("quality") or "hi"
    label = next((name for name, codes in EXPRESSION_CODES.items() if code in codes), code)
    if quality.lower() not in QUALITIES:
        raise StudioError(f"The quality of {location} is {quality!r}; it must be hi or lo.")
    subject = fields.get("subject", "")
    if not subject or re.fullmatch(SPREADSHEET_ERROR, subject):
        raise StudioError(f"No subject is given for {location}: the value is {subject!r}.")
    if "site" in fields:
        subject = f"{fields['site']}/{subject}"
    label = unicodedata.normalize("NFKC", fields.get("label", "")).rstrip(".") or label or "neutral"
    return ScanMetadata(subject, label.lower(), QUALITIES[quality.lower()])


def _unify_spellings(metadata_by_path: dict[Path, ScanMetadata]) -> dict[Path, ScanMetadata]:
    """Return a copy in which subjects that differ only in letter case have the first spelling."""
    spellings: dict[str, str] = {}
    return {
        path: replace(
            metadata,
            subject=spellings.setdefault(get_subject_key(metadata.subject), metadata.subject),
        )
        for path, metadata in metadata_by_path.items()
    }


class AmbiguousNamesError(StudioError):
    """The message gives the `--pattern` for each interpretation."""


@dataclass(frozen=True)
class Ambiguity:
    message: str
    pattern: str | None
    """The `--pattern` for the likelier interpretation, if one exists."""


class NameParser:
    """Interprets the paths of `files` below `directory`, without a pattern or a table."""

    def __init__(self, directory: Path, files: Sequence[Path]) -> None:
        self._directory = directory
        self._files = files
        self._public_fields = {}
        for path in files:
            text = remove_suffix(path.absolute())
            patterns = PUBLIC_DATASET_PATTERNS.values()
            matches = (re.search(f"{pattern}$", text, re.IGNORECASE) for pattern in patterns)
            if match := next(filter(None, matches), None):
                self._public_fields[path] = match.groupdict()
        other_files = [path for path in files if path not in self._public_fields]
        layout = infer_layout([remove_suffix(path.relative_to(directory)) for path in other_files])
        self._candidates = dict(zip(other_files, layout, strict=True))
        self.ambiguous_files = [path for path in other_files if self._candidates[path][1:]]

    def get_metadata(self, index: int = 0) -> dict[Path, ScanMetadata]:
        """Return the likelier interpretation for `index` 0, and the other for -1."""
        fields = {
            path: candidates[index].get_fields() for path, candidates in self._candidates.items()
        }
        fields |= self._public_fields
        return _unify_spellings(
            {path: _create_metadata(fields[path], path.name) for path in self._files}
        )

    @cached_property
    def ambiguity(self) -> Ambiguity | None:
        if not self.ambiguous_files:
            return None
        example = self.ambiguous_files[0]
        patterns = []
        options = []
        for index in (0, -1):
            interpretations = [candidates[index] for candidates in self._candidates.values()]
            # No pattern decodes a public dataset's expression codes.
            patterns.append(None if self._public_fields else derive_pattern(interpretations))
            option = f'--pattern "{patterns[-1]}"' if patterns[-1] else "a --table"
            options.append(f"If it is {self.get_metadata(index)[example].subject!r}, use {option}.")
        return Ambiguity(
            f"The subject of {example.relative_to(self._directory).as_posix()} is ambiguous "
            f"({len(self.ambiguous_files)} of {len(self._files)} names are). {' '.join(options)}",
            patterns[0],
        )


def infer_metadata_from_names(directory: Path, files: Sequence[Path]) -> dict[Path, ScanMetadata]:
    """Raises AmbiguousNamesError if a name has two interpretations."""
    parser = NameParser(directory, files)
    if parser.ambiguity:
        raise AmbiguousNamesError(parser.ambiguity.message)
    return parser.get_metadata()


def parse_metadata_with_pattern(
    directory: Path, files: Sequence[Path], pattern: str
) -> dict[Path, ScanMetadata]:
    """Return the metadata of the `files` whose path ends in `pattern`, such as `{subject}/*`."""
    paths = {path: remove_suffix(path.relative_to(directory)) for path in files}
    metadata_by_path = {
        path: _create_metadata(fields, path.name)
        for path, text in paths.items()
        if (fields := match_pattern(pattern, text))
    }
    if not metadata_by_path:
        raise StudioError(f"No file matches the pattern {pattern}; the first is {paths[files[0]]}.")
    return _unify_spellings(metadata_by_path)


def read_metadata_table(
    directory: Path, files: Sequence[Path], table: Path, removed_files: Collection[Path] = ()
) -> dict[Path, ScanMetadata]:
    """Return the metadata of the `files` that `table` lists. Its label and quality are optional.

    Rows for `removed_files`, which the dataset had earlier, are skipped.
    """
    by_path = {
        unicodedata.normalize("NFC", spelling.as_posix()): path
        for path in (*removed_files, *files)
        for spelling in (path.relative_to(directory), path.resolve())
    }
    metadata_by_path: dict[Path, ScanMetadata] = {}
    for line, record in read_records(table).items():
        location = f"line {line} of {table.name}"
        listed_path = record["path"]
        spelling = unicodedata.normalize("NFC", str(PurePosixPath(listed_path.replace("\\", "/"))))
        if (path := by_path.get(spelling)) is None:
            raise StudioError(
                f"There is no scan {listed_path!r} in {directory}, but {location} lists it."
            )
        fields = {name: record.get(name, "") for name in ("subject", "label", "quality")}
        metadata = _create_metadata(fields, location)
        if metadata_by_path.setdefault(path, metadata) != metadata:
            raise StudioError(f"{listed_path} is listed again, differently, on {location}.")
    return _unify_spellings(
        {path: metadata_by_path[path] for path in files if path in metadata_by_path}
    )


def read_subject_attributes(table: Path) -> dict[str, dict[str, float]]:
    """Return the numeric and two-category columns of `table`, by subject key."""
    return parse_attributes(read_records(table), table.name).by_subject

"""Infer which component of each path is the subject, from all the paths in a directory."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from core.datasets.name_tokens import (
    BATCH_DIRECTORY,
    SERIAL_NAME,
    SITE_DIRECTORY,
    Component,
    Token,
    Tokens,
    count_digits,
    get_subject_key,
    split_path,
)

ID_PREFIX = r"[a-z]{1,2}|sub|subj|subject|patient|pat|participant|person|control|ctl|ctrl|case"
"""Words that are part of an id when a number follows, as in `patient_07`."""


@dataclass(frozen=True)
class Interpretation:
    """One way to assign the tokens of `path` to fields."""

    path: str
    subject: Tokens
    label: Token | None = None
    quality: Token | None = None
    site: Token | None = None

    def get_tokens(self) -> dict[str, Token]:
        """Return one token for each field that is present, by its name in a pattern."""
        start = self.subject[0].start
        end = self.subject[-1].end
        fields = {
            "subject": Token(self.path[start:end], start, "name"),
            "label": self.label,
            "quality": self.quality,
            "site": self.site,
        }
        return {name: token for name, token in fields.items() if token}

    def get_fields(self) -> dict[str, str]:
        return {name: token.text for name, token in self.get_tokens().items()}


type Candidates = tuple[Interpretation, ...]
"""One interpretation of an unambiguous path, or two of an ambiguous path, the likelier first."""


def _get_key(tokens: Tokens) -> str:
    return get_subject_key("_".join(token.text for token in tokens))


def _convert_to_token(component: Component) -> Token:
    return Token(component.text, component.start, "name")


def _is_id(tokens: Tokens) -> bool:
    key = _get_key(tokens)
    return count_digits(key) > 0 and not re.fullmatch(r"(19|20)\d\d", key)


class _ParsedPath:
    def __init__(self, text: str) -> None:
        self.text = text
        *self.directories, self.stem = split_path(text)
        self.site = next((d for d in self.directories if d.matches_pattern(SITE_DIRECTORY)), None)
        self.named_directories = [
            directory
            for directory in self.directories
            if directory.name
            and not directory.matches_pattern(f"{SITE_DIRECTORY}|{BATCH_DIRECTORY}")
        ]
        """The directories whose name could be a subject."""
        self.parent_key = "/".join(_get_key(directory.name) for directory in self.named_directories)

    def create_interpretation(self, subject: Tokens) -> Interpretation:
        """Return the interpretation in which `subject` is the subject."""

        def find_token(kind: str, components: Sequence[Component]) -> Token | None:
            tokens = (component.find_token(kind) for component in components)
            return next((token for token in tokens if token and token not in subject), None)

        directories = self.directories[::-1]
        final_word = self.get_final_word()
        label = (
            find_token("expression", [self.stem])
            or (final_word if final_word not in subject else None)
            or find_token("expression", directories)
        )
        quality = find_token("quality", [self.stem, *directories])
        return Interpretation(self.text, subject, label, quality)

    def get_final_word(self) -> Token | None:
        """Return the token in the label's position of `<subject>_<label>[_<quality>]`."""
        tokens = self.stem.tokens
        if tokens and tokens[-1].kind == "quality":
            tokens = tokens[:-1]
        if tokens[1:] and tokens[-1].text.isalpha() and self.text[tokens[-1].start - 1] == "_":
            return tokens[-1]
        return None


class _DirectoryIndex:
    """Decides whether a file's name or one of its directories is the subject."""

    def __init__(self, paths: Sequence[_ParsedPath]) -> None:
        self.parents_by_stem: dict[str, set[str]] = defaultdict(set)
        self.names_by_parent: dict[str, set[str]] = defaultdict(set)
        for path in paths:
            if path.parent_key:
                self.parents_by_stem[_get_key(path.stem.tokens)].add(path.parent_key)
                self.names_by_parent[path.parent_key].add(_get_key(path.stem.name))
        levels = [set(parent.split("/")) for parent in self.names_by_parent]
        self.common_names = set.intersection(*levels) if levels else set()
        self.name_count = len(set().union(*self.names_by_parent.values()))
        self.has_shared_parent = any(len(names) > 1 for names in self.names_by_parent.values())

    def find_subjects(self, path: _ParsedPath, force_ambiguous: bool) -> tuple[Tokens, ...]:
        """Return the subject's tokens, or two alternatives: always two if `force_ambiguous`."""
        name = path.stem.name
        directories = [
            directory.name
            for directory in path.named_directories
            if _get_key(directory.name) not in self.common_names
        ]
        if not name:
            directories = directories or [
                directory.name for directory in path.named_directories[-1:]
            ]
            return _choose_directory(directories) if directories else (_get_default_subject(path),)
        if not directories:
            return (name,)
        for directory in directories:
            if _repeats_directory(name, directory):
                return (directory,)
        in_directory = _choose_directory(directories)
        ambiguous = (in_directory[0], name)
        key = _get_key(name)
        is_repeated = len(self.parents_by_stem[_get_key(path.stem.tokens)]) > 1
        has_id_directory = _is_id(in_directory[0])
        if not count_digits(key):
            has_unnamed_sibling = "" in self.names_by_parent[path.parent_key]
            if is_repeated and (has_id_directory or has_unnamed_sibling or self.name_count == 1):
                return in_directory
            is_ambiguous = (
                is_repeated or has_unnamed_sibling or (has_id_directory and self.has_shared_parent)
            )
        elif re.fullmatch(SERIAL_NAME, key):
            if has_id_directory and not key.isdigit():
                return in_directory
            could_be_person = has_id_directory or not key.isdigit()
            is_ambiguous = is_repeated or (could_be_person and self.has_shared_parent)
        else:
            is_ambiguous = (
                has_id_directory
                and (is_repeated or self.has_shared_parent)
                and not path.stem.find_token("expression")
            )
        return ambiguous if is_ambiguous or force_ambiguous else (name,)


def _choose_directory(directories: list[Tokens]) -> tuple[Tokens, ...]:
    directories = [name for name in directories if _is_id(name)] or directories
    if len({_get_key(name) for name in directories}) == 1:
        return (directories[0],)
    return directories[-1], directories[0]


def _repeats_directory(name: Tokens, directory: Tokens) -> bool:
    """Return whether a file is named after its directory, as `P001/P001_left` is."""
    is_contained = f"_{_get_key(directory)}_" in f"_{_get_key(name)}_"
    return is_contained and not _is_single_id(directory, name[len(directory) :])


def _get_default_subject(path: _ParsedPath) -> Tokens:
    """Return the subject of a path that has only qualifiers, such as `T1/scan` or `smile_007`."""
    tokens = path.stem.tokens
    if numbers := [token for token in tokens if token.kind == "number"]:
        return (numbers[0],)
    if not count_digits(path.stem.text):
        for directory in path.directories:
            if any(token.kind not in ("quality", "expression") for token in directory.tokens):
                return (_convert_to_token(directory),)
    return tokens[:1] or (_convert_to_token(path.stem),)


def _is_single_id(prefix: Tokens, suffix: Tokens) -> bool:
    """Return whether `suffix` numbers people, as in `s41-0007` and `patient_07`, and not scans."""
    if not suffix or suffix[0].kind not in ("number", "counter"):
        return False
    prefix_key = _get_key(prefix)
    if prefix[-1].kind == "generic" or re.fullmatch(ID_PREFIX, _get_key(prefix[-1:])):
        return True
    digit_count = count_digits(suffix[0].text)
    return count_digits(prefix_key) > 0 and digit_count > min(max(count_digits(prefix_key), 2), 3)


def _split_labels(paths: Sequence[_ParsedPath], candidates: list[Candidates]) -> None:
    """Decide whether a final word that is no known expression is a label or part of a name."""
    undecided = {}
    subjects = set()
    subjects_by_label = defaultdict(set)
    for index, (path, (first, *others)) in enumerate(zip(paths, candidates, strict=True)):
        subject = first.subject
        if not others and subject[1:] and subject[-1] == path.get_final_word():
            undecided[index] = path.create_interpretation(subject[:-1])
            subjects_by_label[_get_key(subject[-1:])].add(_get_key(subject[:-1]))
        else:
            subjects.add(_get_key(subject))
    subject_count = len(set().union(*subjects_by_label.values()))
    is_label = {
        label: len(label_subjects) > max(1, subject_count / 2) or bool(label_subjects & subjects)
        for label, label_subjects in subjects_by_label.items()
    }
    ambiguous = {}
    for index, labeled in undecided.items():
        unsplit = candidates[index][0]
        if _get_key(unsplit.subject) not in subjects:
            candidates[index] = (labeled,)
            if not _is_id(labeled.subject):
                ambiguous[index] = (unsplit, labeled)
    has_one_name = subject_count == len(subjects_by_label) == 1
    words = (_get_key(unsplit.subject[-1:]) for unsplit, _ in ambiguous.values())
    if not has_one_name and not all(is_label[word] for word in words):
        for index, alternatives in ambiguous.items():
            candidates[index] = alternatives


def _split_suffixes(candidates: list[Candidates]) -> None:
    """Mark as ambiguous the subjects that differ only after an id or by a final number."""
    shortened = {}
    subjects_by_prefix = defaultdict(set)
    for index, (first, *others) in enumerate(candidates):
        subject = first.subject
        length = next((n for n, t in enumerate(subject, 1) if count_digits(t.text)), len(subject))
        if length > 1 and subject[length - 1].kind in ("number", "counter"):
            is_final = length == len(subject)
            length -= is_final and not _is_single_id(subject[:-1], subject[-1:])
        length += _is_single_id(subject[:length], subject[length:])
        prefix = subject[:length]
        suffix = subject[length:]
        subjects_by_prefix[_get_key(prefix)].add(_get_key(subject))
        if suffix and not others:
            shortened[index] = replace(first, subject=prefix, label=_extend_label(first, suffix))
    # One prefix on every file names the study and not a person.
    if len(subjects_by_prefix) > 1 and any(len(keys) > 1 for keys in subjects_by_prefix.values()):
        for index, interpretation in shortened.items():
            candidates[index] = (interpretation, *candidates[index])


def _extend_label(interpretation: Interpretation, suffix: Tokens) -> Token | None:
    """Return the label, given that `suffix` is no part of the subject: `mouth_open`, not `open`."""
    label = interpretation.label
    if not suffix[0].text.isalpha() or len(suffix[0].text) == 1:
        return label
    if label and label.start == suffix[-1].end + 1:
        return Token(interpretation.path[suffix[0].start : label.end], suffix[0].start, "name")
    return label or suffix[0]


def _restore_numbers(paths: Sequence[_ParsedPath], candidates: list[Candidates]) -> None:
    """Mark as ambiguous a number that was taken for a repeat but may be the id: `lab_scan_017`."""
    subjects = {_get_key(first.subject) for first, *_ in candidates}
    numbered = {}
    could_be_id = False
    for index, (path, (first, *others)) in enumerate(zip(paths, candidates, strict=True)):
        key = _get_key(first.subject)
        tokens = path.stem.tokens
        ends = [end for end, token in enumerate(tokens, 1) if token.kind in ("number", "counter")]
        if ends and not others and not count_digits(key) and first.subject[0] == tokens[0]:
            subject = tokens[: ends[0]]
            numbered[index] = (path.create_interpretation(subject), first)
            could_be_id |= count_digits(subject[-1].text) > 2 or bool(re.fullmatch(ID_PREFIX, key))
    if could_be_id or (len(subjects) == 1 and len(numbered) > 1):
        for index, alternatives in numbered.items():
            candidates[index] = alternatives


def _split_sites(paths: Sequence[_ParsedPath], candidates: list[Candidates]) -> None:
    """Mark all sites as ambiguous if one subject appears in two of them."""
    sites = {
        index: _convert_to_token(path.site)
        for index, path in enumerate(paths)
        if path.site and candidates[index][0].subject[0].start > path.site.start
    }
    sites_by_subject = defaultdict(set)
    for index, site in sites.items():
        sites_by_subject[_get_key(candidates[index][0].subject)].add(site.text.casefold())
    if any(len(names) > 1 for names in sites_by_subject.values()):
        for index, site in sites.items():
            first = candidates[index][0]
            candidates[index] = (replace(first, site=site), first)


def infer_layout(relative_paths: Sequence[str]) -> list[Candidates]:
    """Return the interpretations of each of `relative_paths`, which are POSIX without a suffix."""
    paths = [_ParsedPath(text) for text in relative_paths]
    index = _DirectoryIndex(paths)
    # A directory has one layout, so one path's ambiguity extends to the others of its form.
    has_ambiguous_path = any(index.find_subjects(path, force_ambiguous=False)[1:] for path in paths)
    candidates: list[Candidates] = []
    for path in paths:
        subjects = index.find_subjects(path, force_ambiguous=has_ambiguous_path)
        candidates.append(tuple(map(path.create_interpretation, subjects)))
    _split_labels(paths, candidates)
    _split_suffixes(candidates)
    _restore_numbers(paths, candidates)
    _split_sites(paths, candidates)
    return candidates

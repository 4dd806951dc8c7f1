"""Assign subjects to the training, validation and test splits."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from core.errors import StudioError

SPLIT_FRACTIONS = {"train": 0.765, "test": 0.15, "validation": 0.085}
"""An 85:15 split, with a tenth of the 85% reserved for checkpoint selection."""
VALIDATION_FRACTION = 0.1
"""The fraction of the subjects outside the test split that is reserved for validation."""


def parse_split(text: str | None) -> dict[str, float]:
    """Return the fractions of `TRAIN/TEST` or `TRAIN/VALIDATION/TEST`, which are percentages.

    None selects SPLIT_FRACTIONS.
    """
    if text is None:
        return dict(SPLIT_FRACTIONS)
    tokens = [token.strip() for token in re.split("[/,:]", text)]
    is_numeric = all(re.fullmatch(r"\d+(\.\d+)?", token) for token in tokens)
    fractions = [float(token) / 100 for token in tokens] if is_numeric else []
    if len(fractions) not in (2, 3) or abs(sum(fractions) - 1) > 1e-6 or not fractions[0]:
        raise StudioError(
            f"The split is {text!r}; expected TRAIN/TEST or TRAIN/VALIDATION/TEST in percent, with "
            "a sum of 100 and TRAIN above 0, such as 70/30 or 60/10/30."
        )
    test = fractions[-1]
    validation = fractions[1] if len(fractions) == 3 else VALIDATION_FRACTION * fractions[0]
    return {
        "train": round(1 - test - validation, 9),
        "test": round(test, 9),
        "validation": round(validation, 9),
    }


def compute_digest(text: str) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of `text`."""
    return hashlib.sha256(text.encode("utf-8", "surrogateescape")).hexdigest()[:16]


def compute_split_hash(split: dict[str, str], revision: int = 0) -> str:
    return compute_digest(repr(sorted(split.items())) + "'" * revision)


def choose_shared_split(split_names: Collection[str]) -> str:
    """Return the split for a person in all of `split_names`: `test` only if there is no other."""
    return next(name for name in ("train", "validation", "test") if name in split_names)


def extend_split(
    split: dict[str, str],
    subjects: Iterable[str],
    groups: Iterable[Sequence[str]] = (),
    *,
    fractions: Mapping[str, float] = SPLIT_FRACTIONS,
) -> dict[str, str]:
    """Return `split` with each new subject added to the split furthest below its target size.

    Existing subjects keep their split. Each of `groups` lists one person's subjects, whose new
    members share a split: that of its members in `split`, if there are any.
    """
    extended = dict(split)
    new_subjects = set(subjects) - set(split)
    group_by_subject: dict[str, list[str]] = {}
    for group in groups:
        members = [subject for subject in group if subject in new_subjects]
        if split_names := {split[subject] for subject in group if subject in split}:
            extended |= dict.fromkeys(members, choose_shared_split(split_names))
        group_by_subject |= dict.fromkeys(members, members)
    counts = Counter(extended.values())
    for subject in sorted(new_subjects, key=compute_digest):
        if subject not in extended:
            members = group_by_subject.get(subject, [subject])
            subject_count = len(extended) + len(members)
            deficits = {
                name: fractions[name] * subject_count - counts[name] for name in SPLIT_FRACTIONS
            }
            split_name = max(deficits, key=deficits.__getitem__)
            extended |= dict.fromkeys(members, split_name)
            counts[split_name] += len(members)
    return extended

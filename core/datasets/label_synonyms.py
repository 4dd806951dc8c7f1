"""Match expression labels across datasets and models that name them differently."""

from collections.abc import Collection

SYNONYMS = {
    "neutral": ("rest", "resting", "relaxed", "repose"),
    "happiness": ("happy", "smile", "smiling"),
    "sadness": ("sad",),
    "surprise": ("surprised",),
    "anger": ("angry",),
    "disgust": ("disgusted",),
    "fear": ("afraid", "fearful", "scared"),
}
_CANONICAL_LABELS = {synonym: label for label, names in SYNONYMS.items() for synonym in names}


def get_canonical_label(label: str) -> str:
    """Return the key of SYNONYMS that `label` stands for, or else `label` in lower case."""
    return _CANONICAL_LABELS.get(label.casefold(), label.casefold())


def match_label(label: str | None, known_labels: Collection[str]) -> str | None:
    """Return `label` if it is in `known_labels`, or else its first synonym there, or None."""
    if label is None or label in known_labels:
        return label
    canonical_label = get_canonical_label(label)
    return next(
        (known for known in known_labels if get_canonical_label(known) == canonical_label), None
    )

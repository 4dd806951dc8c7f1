"""Map landmark names to the 68 iBUG indices."""

import re
from itertools import permutations

import numpy as np

from core.errors import StudioError
from core.mesh.mesh import Points

# Names on the midline, and names that take a side: the subject's right, then left.
MIDLINE_NAMES = {
    8: "chin, gnathion, gn, menton, me",
    27: "nasion, n, sellion, se",
    30: "nose tip, tip of nose, nasal tip, pronasale, pronasal, prn",
    33: "subnasale, subnasal, sn",
    51: "upper lip, labiale superius, labrale superius, labrale superior, labiale superior, ls",
    57: "lower lip, labiale inferius, labrale inferius, labrale inferior, labiale inferior, li",
}
BILATERAL_NAMES = {
    (36, 45): (
        "outer eye, outer eye corner, outer canthus, lateral canthus, exocanthion, ectocanthion, ex"
    ),
    (39, 42): (
        "inner eye, inner eye corner, inner canthus, medial canthus, endocanthion, entocanthion, en"
    ),
    (31, 35): "subalare, sbal",
    (48, 54): "mouth, mouth corner, cheilion, chelion, ch",
    (50, 52): "crista philtri, crista philtre, cph",
}
FALLBACK_NAMES = ("nasion", "n", "menton", "me")
"""Approximations of points 27 (sellion) and 8 (gnathion), used only if those are absent."""
SUGGESTED_LANDMARK_NAMES = [
    *("Nose tip", "Right outer eye", "Left outer eye", "Right mouth corner", "Left mouth corner"),
    *("Right inner eye", "Left inner eye", "Nasion", "Subnasale", "Upper lip", "Lower lip", "Chin"),
]
"""Sorted by decreasing benefit to registration."""
SIDE_PREFIXES = (("right", "r"), ("left", "l"))


def _normalize_name(name: str) -> str:
    """Return the letters and numbers of `name`, so that `exR`, `EX_R` and `ex (r)` are equal."""
    letters = "".join(re.findall(r"[^\W_]+", name.casefold())).replace("softtissue", "")
    return re.sub(r"(?<!\d)0+(?=\d)", "", letters)


def _build_name_index() -> dict[str, int]:
    """Return the iBUG index for every normalized name, with its words in any order."""
    entries = [(index, f"ibug {index + 1}") for index in range(68)]
    entries += [(index, f"dlib {index}") for index in range(68)]
    for index, names in MIDLINE_NAMES.items():
        entries += [(index, name) for name in names.split(",")]
    for pair, names in BILATERAL_NAMES.items():
        for name in names.split(","):
            for index, prefixes in zip(pair, SIDE_PREFIXES, strict=True):
                entries += [(index, f"{prefix} {name}") for prefix in prefixes]
    return {
        "".join(tokens): index for index, name in entries for tokens in permutations(name.split())
    }


INDEX_BY_NAME = _build_name_index()


def get_landmark_index(name: str) -> int | None:
    return INDEX_BY_NAME.get(_normalize_name(name))


def has_recognized_names(names: list[str]) -> bool:
    """Return whether `names` identify enough points for a registration."""
    return sum(get_landmark_index(name) is not None for name in names) >= 3


def sort_into_ibug_order(names: list[str], points: Points, source: str) -> Points:
    """Return (68, 3) landmarks, NaN where missing. Points with unrecognized names are ignored."""
    indices = list(map(get_landmark_index, names))
    if not has_recognized_names(names):
        if len(points) == 68:
            return points[_sort_numbered_names(names)]
        if len(points) == 51 and not _has_numbering_gap(names):
            jaw_line = np.full((17, 3), np.nan)  # FLAME's static landmarks are all the others.
            return np.vstack([jaw_line, points[_sort_numbered_names(names)]])
    point_by_key: dict[tuple[tuple[bool, bool], int], Points] = {}
    for name, index, point in zip(names, indices, points, strict=True):
        if index is None:
            continue
        key = (_get_priority(name), index)
        if key in point_by_key:
            raise StudioError(f"{source} gives the landmark {name!r} twice; expected it once.")
        point_by_key[key] = point
    ordered = np.full((68, 3), np.nan)
    for key in sorted(point_by_key):
        if np.isfinite(point_by_key[key]).all():
            ordered[key[1]] = point_by_key[key]
    recognized_count = np.isfinite(ordered[:, 0]).sum()
    if recognized_count < 3:
        raise StudioError(
            f"{source} needs all 68 iBUG points in order, FLAME's 51, or at least three with names "
            f"such as ibug31, nose_tip and left_outer_eye. It has {len(points)} points, "
            f"{recognized_count} of them with a recognized name and finite coordinates."
        )
    return ordered


def _get_priority(name: str) -> tuple[bool, bool]:
    """Return a key that is greatest for the best of several landmarks near one iBUG point.

    Cephalometry writes a skin landmark as `N'`, beside the bone's `N`.
    """
    is_soft_tissue = bool(re.search(r"(?i)['\N{PRIME}\N{RIGHT SINGLE QUOTATION MARK}]$|soft", name))
    return is_soft_tissue, _normalize_name(name) not in FALLBACK_NAMES


def _parse_name_numbers(names: list[str]) -> list[int]:
    """Return the last number in each name such as `F-1`; empty unless all have distinct ones."""
    numbers = [int(digits) for name in names for digits in re.findall(r"\d+", name)[-1:]]
    return numbers if len(set(numbers)) == len(names) else []


def _has_numbering_gap(names: list[str]) -> bool:
    numbers = _parse_name_numbers(names)
    return bool(numbers) and max(numbers) - min(numbers) >= len(numbers)


def _sort_numbered_names(names: list[str]) -> list[int]:
    """Return the order of names such as `F-1`, or the input order unless each number is unique."""
    return np.argsort(_parse_name_numbers(names) or range(len(names))).tolist()

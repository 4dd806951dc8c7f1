"""Neutralising, smile size and landmark repeatability, on simulated scans of unseen people.

Every face is scanned and registered. The people are ICT-FaceKit heads, which is in-distribution.
"""

from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.simulated_scans import (
    QUALITIES,
    add_ict_option,
    create_head,
    load_aligned_model,
    write_scans,
)
from core.inference.head_stabilization import stabilize_head
from core.io.meshes import read_mesh
from core.mesh.mesh import Points
from core.models.bundle import load_for
from core.registration.register import register
from core.registration.result import Registration
from core.synthetic.scan_simulator import HIGH_QUALITY, HeadSurface, ScanConditions, simulate_scan
from core.tasks.translate import Expressions
from core.template.template import get_built_in_template

SMILE_STRENGTHS = (0.3, 0.65, 1.0)
MOUTH_CORNERS = [48, 54]
INNER_EYE_CORNERS = [39, 42]


def compute_smile_offsets(vertices: Points, neutral: Registration) -> Points:
    """Return (V, 3) offsets from `neutral`, weighted so that their norm is a norm by area."""
    offsets = stabilize_head(vertices, neutral.vertices, neutral.template) - neutral.vertices
    return offsets * np.sqrt(neutral.weights)[:, None]


def measure_smiles(checkout: Path, subject_count: int, seed: int, model_path: Path | None) -> None:
    """Print the part of each smile that remains along its own direction, and in norm."""
    heads, scale = load_aligned_model(checkout)
    model = load_for("expression", model_path)
    canonical_positions = heads.mean[heads.triangles[:, 0]] / scale
    corner_indices = get_built_in_template().landmarks[MOUTH_CORNERS]
    rng = np.random.default_rng(seed)

    def scan_and_register(vertices: Points) -> Registration:
        head = HeadSurface(vertices, heads.triangles, canonical_positions, scale)
        return register(simulate_scan(head, HIGH_QUALITY, ScanConditions(hair_mm=8), rng))

    rows = defaultdict(list)
    for _ in range(subject_count):
        identity = rng.standard_normal(len(heads.identity), "f4")
        neutral_head = create_head(heads, identity, "neutral")
        head_offsets = create_head(heads, identity, "happiness") - neutral_head
        neutral = scan_and_register(neutral_head)
        for strength in SMILE_STRENGTHS:
            smiling = scan_and_register(neutral_head + strength * head_offsets).vertices
            smile = compute_smile_offsets(smiling, neutral)
            rest = compute_smile_offsets(Expressions(model, smiling).mix({"neutral": 1}), neutral)
            size = np.linalg.norm(smile)
            rows[f"Strength {strength}: share left along the smile, in norm"].append(
                [np.vdot(rest, smile) / size**2, np.linalg.norm(rest) / size]
            )
        happy = Expressions(model, neutral.vertices).mix({"happiness": 1})
        predicted = compute_smile_offsets(happy, neutral)
        right, left = (happy - neutral.vertices)[corner_indices]
        rows["happiness: cosine, mm wider, mm higher"].append(
            [
                np.vdot(predicted, smile) / np.linalg.norm(predicted) / size,
                left[0] - right[0],
                (left[1] + right[1]) / 2,
            ]
        )
    for title, values in rows.items():
        print(title, np.mean(values, axis=0).round(2), flush=True)


def measure_repeatability(checkout: Path, subject_count: int, seed: int) -> None:
    """Print the differences in intercanthal width between all pairs of one person's scans."""
    widths_by_subject = defaultdict(list)
    with TemporaryDirectory() as directory:
        for path in write_scans(
            checkout, Path(directory), subject_count, seed, qualities=list(QUALITIES)
        ):
            right, left = register(read_mesh(path)).landmarks[INNER_EYE_CORNERS]
            widths_by_subject[path.stem.partition("_")[0]].append(np.linalg.norm(left - right))
    widths_mm = np.array(list(widths_by_subject.values()))
    # File names sort `hi` before `lo` within each label.
    for title, values in (("all scans", widths_mm), ("hi scans", widths_mm[:, ::2])):
        first, second = np.triu_indices(values.shape[1], 1)
        differences_mm = np.abs(values[:, first] - values[:, second])
        print(
            f"Intercanthal width, {title}: mean {differences_mm.mean():.2f} mm apart, "
            f"worst {differences_mm.max():.2f}"
        )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add_ict_option(parser)
    parser.add_argument("--subjects", type=int, default=10)
    parser.add_argument("--seed", type=int, default=81)
    parser.add_argument("--model", type=Path, help="an expression model (default: the starter)")
    args = parser.parse_args()
    measure_smiles(args.ict, args.subjects, args.seed, args.model)
    measure_repeatability(args.ict, args.subjects, args.seed)


if __name__ == "__main__":
    main()

"""The pairs that the pretrained enhancer learns from: good and cheap scans of the same heads.

Unlike those of `synth`, the targets are registered scans too. A good scanner also rounds lids and
lips, and a model that learned from exact surfaces would sharpen every clean scan.
"""

from dataclasses import replace
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from core.datasets.dataset import CANDID_LABEL, Dataset, Entry
from core.datasets.split import extend_split
from core.storage.atomic import create_directory_atomically
from core.synthetic.scan_simulator import (
    HIGH_QUALITY,
    ScanConditions,
    ScannerQuality,
    sample_low_quality,
    simulate_scan,
)
from core.synthetic.subject_names import format_subject_name
from core.tasks.synth import store_registered_scan
from core.template.template import get_built_in_template
from resources.recipes.training_heads import IctHeads, sample_head

SEED = 1
LOW_QUALITY_SCAN_COUNT = 2
SMOOTH_HEAD_INTERVAL = 5
"""One head in this many has no relief, like a child's, so that noise is not kept as relief."""


def sample_high_quality(rng: np.random.Generator) -> ScannerQuality:
    return replace(
        HIGH_QUALITY,
        step_mm=rng.uniform(1.2, 2.4),
        blur_mm=abs(rng.uniform(-0.5, 1.6)),
        noise_mm=0.1 * rng.random() ** 2,
    )


def scan_subject(ict: IctHeads, directory: Path, subject_index: int) -> list[Entry]:
    threadpool_limits(1)
    torch.set_num_threads(1)
    rng = np.random.default_rng([SEED, subject_index])
    subject = format_subject_name(SEED, subject_index)
    head, _ = sample_head(ict, rng, is_smooth=subject_index % SMOOTH_HEAD_INTERVAL == 0)
    entry = Entry(subject, CANDID_LABEL, key=subject)
    scan = simulate_scan(head, sample_high_quality(rng), ScanConditions(crop_mm=135), rng)
    entries = [store_registered_scan(directory, entry, scan)]
    for index in range(LOW_QUALITY_SCAN_COUNT):
        conditions = replace(
            ScanConditions.sample_random(rng),
            beard_mm=0,
            glasses=False,
            shoulders=False,
            upward_radians=rng.uniform(0, 0.4),
        )
        scan = simulate_scan(head, sample_low_quality(rng), conditions, rng)
        low_entry = replace(entry, key=f"{subject}_lo{index}", quality="lo")
        entries.append(store_registered_scan(directory, low_entry, scan))
    return entries


def write_enhancement_pairs(ict: IctHeads, output_directory: Path, subject_count: int) -> None:
    with create_directory_atomically(output_directory) as directory, Pool() as pool:
        results = pool.map(partial(scan_subject, ict, directory), range(subject_count))
        entries = [entry for subject_entries in results for entry in subject_entries]
        attributes: dict[str, dict[str, float]] = {entry.subject: {} for entry in entries}
        get_built_in_template().save(directory / "template.npz")
        dataset_id = f"synth-pairs-{SEED}-{subject_count}"
        split = extend_split({}, attributes)
        Dataset(directory, dataset_id, entries, split, None, attributes).save_manifest()

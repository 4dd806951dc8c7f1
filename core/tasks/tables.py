"""`tables`: train and evaluate all that the paper's Tables 2 to 6 and Figures 6 and 10 compare."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from core.datasets.dataset import open_dataset
from core.errors import StudioError
from core.evaluation.comparison import Comparison, ComparisonSummary, MetricOptions
from core.evaluation.config import DEFAULT_SAMPLE_COUNT
from core.evaluation.evaluator import Evaluator
from core.evaluation.figures import draw_ced
from core.evaluation.predictors import create_model_method
from core.evaluation.report import FIGURE_FORMATS
from core.evaluation.tables import build_main_table, build_sampling_table
from core.models.architecture import Architecture
from core.models.bundle import read_model
from core.progress import Progress, ProgressGenerator, scale_progress
from core.reporting import tables
from core.reporting.figure_export import serialize_figure
from core.storage.atomic import create_directory_atomically
from core.storage.outputs import check_outputs, write_output_bytes
from core.storage.schemas.tables import TABLES_SCHEMA, TablesManifest
from core.storage.versioned_json import read_versioned_json, write_versioned_json
from core.tasks.train import resume_training, train_model
from core.training.run_log import read_run_log

FULL_MODEL_NAME = "3DFaceGAN"
CONVOLUTIONAL_NAME = "3DFaceGAN, no linear path"
ABLATIONS = {"V3": "v3", "V2": "v2", "AE": "ae"}
"""None has the linear path, which would start each of them at PCA's score."""
COMMON_RUNS: dict[str, dict[str, Any]] = {
    FULL_MODEL_NAME: {},
    CONVOLUTIONAL_NAME: {"linear_modes": 0},
    **{name: {"method": method, "linear_modes": 0} for name, method in ABLATIONS.items()},
    "CoMA": {"method": "coma"},
}
RUNS = {
    "represent": COMMON_RUNS
    # The paper's measure is the distance between like vertices, which every row then minimizes.
    | {FULL_MODEL_NAME: {"tangential_weight": 1.0}}
    | {"PGAN": {"method": "pgan"}, "Variational CoMA": {"method": "coma-vae"}},
    "enhance": COMMON_RUNS
    | {"pix2pix": {"method": "pix2pix"}, "pix2pixHD": {"method": "pix2pixhd"}},
}
UNPROTECTED = {"protect_subjects": False}
"""Protection would skip the stages that the tables compare."""
GENERATIVE_NAMES = (FULL_MODEL_NAME, CONVOLUTIONAL_NAME, "PGAN", "Variational CoMA")
OUTPUT_NAMES = [
    "README.md",
    *(f"table{number}.{suffix}" for number in range(2, 7) for suffix in ("csv", "tex")),
    *(f"figure{name}.{suffix}" for name in ("6a", "6b", "10a", "10b") for suffix in FIGURE_FORMATS),
]


def write_paper_tables(
    dataset_directory: Path,
    output_directory: Path,
    minutes: float,
    samples: int = DEFAULT_SAMPLE_COUNT,
    device: str = "auto",
) -> ProgressGenerator[list[str]]:
    """Train each method for `minutes`, and return the tasks covered. A second call resumes."""
    if not 0 < minutes < math.inf:
        raise StudioError(f"The minutes must be above 0, not {minutes:g}.")
    dataset = open_dataset(dataset_directory)
    identifiers = TABLES_SCHEMA.serialize(TablesManifest(dataset.id, dataset.split_hash, minutes))
    if not (output_directory / "tables.json").exists():
        with create_directory_atomically(output_directory) as directory:
            write_versioned_json(directory, "tables", identifiers)
    elif read_versioned_json(output_directory, "tables") != identifiers:
        raise StudioError(
            f"{output_directory} was begun with another dataset or other minutes; write elsewhere."
        )
    check_outputs([output_directory / name for name in OUTPUT_NAMES], [], overwrite=True)
    tasks = [task for task in RUNS if task == "represent" or dataset.get_quality_pairs()]
    jobs = [(task, name) for task in tasks for name in RUNS[task]]
    for index, (task, name) in enumerate(jobs):
        run = get_run_directory(output_directory, task, name)
        overrides = RUNS[task][name] | {"task": task, "minutes": minutes} | UNPROTECTED
        if read_run_log(run).state != "finished":
            start = 0.9 * index / len(jobs)
            end = 0.9 * (index + 1) / len(jobs)
            yield Progress(name, start, f"Training {name} to {task} ({index + 1} of {len(jobs)})")
            if (run / "run.json").exists():
                steps = resume_training(dataset_directory, run, device)
            else:
                steps = train_model(dataset_directory, run, overrides, device=device)
            yield from scale_progress(steps, start, end)
    sections = []
    for task in tasks:
        comparison = yield from scale_progress(
            _score_methods(Evaluator(dataset, task, []), output_directory, samples), 0.9, 1
        )
        sections += _write_results(comparison, output_directory)
    device_name = read_run_log(get_run_directory(output_directory, *jobs[0])).device
    header = "# The paper's tables\n\n"
    header += f"Each method was trained for {minutes:g} minutes on {device_name}.\n"
    write_output_bytes(
        output_directory / "README.md", "\n".join([header, *sections]).encode(errors="replace")
    )
    return tasks


def get_run_directory(output_directory: Path, task: str, name: str) -> Path:
    return output_directory / "runs" / f"{task}-{name.lower().replace(',', '').replace(' ', '-')}"


def _score_methods(
    evaluator: Evaluator, output_directory: Path, samples: int
) -> ProgressGenerator[Comparison]:
    scores = []
    task = evaluator.task
    for name in RUNS[task]:
        method = create_model_method(
            name, read_model(get_run_directory(output_directory, task, name))
        )
        scores.append(
            (yield from evaluator.score_method(method, samples * (name in GENERATIVE_NAMES)))
        )
    baseline_factories = evaluator.baselines.list_factories([Architecture()])
    if task == "represent":
        baseline_factories = [partial(evaluator.baselines.fit_pca, None, 1.0), *baseline_factories]
    for create_baseline in baseline_factories:
        scores.append((yield from evaluator.score_method(create_baseline(), samples)))
    return evaluator.build_comparison(scores)


def _write_results(comparison: Comparison, output_directory: Path) -> list[str]:
    """Write the task's tables and figures, and return their Markdown sections."""
    is_representation = comparison.task == "represent"
    first_table_number = 2 if is_representation else 4
    figure = 6 if is_representation else 10
    groups = [
        [score for score in comparison.scores if score.name not in ABLATIONS],
        [
            score
            for score in comparison.scores
            if score.name in (FULL_MODEL_NAME, CONVOLUTIONAL_NAME, *ABLATIONS)
        ],
    ]
    overall = ComparisonSummary(comparison, MetricOptions())
    sections = []
    tables_by_number = {}
    for number, (letter, scores) in enumerate(zip("ab", groups, strict=True), first_table_number):
        summary = ComparisonSummary(
            replace(comparison, scores=scores), MetricOptions(cutoff=overall.cutoff)
        )
        for suffix, content in zip(
            FIGURE_FORMATS,
            serialize_figure(partial(draw_ced, summary), *FIGURE_FORMATS),
            strict=True,
        ):
            write_output_bytes(output_directory / f"figure{figure}{letter}.{suffix}", content)
        tables_by_number[number] = (
            build_main_table(summary),
            f"\n![Figure {figure}{letter}](figure{figure}{letter}.png)\n",
        )
    if generation := build_sampling_table(overall):
        tables_by_number[6] = (generation, "")
    for number, (table, image_link) in tables_by_number.items():
        write_output_bytes(output_directory / f"table{number}.csv", tables.serialize_csv(table))
        write_output_bytes(
            output_directory / f"table{number}.tex",
            tables.serialize_latex(table, overall.caption).encode(errors="replace"),
        )
        caption = tables.escape_markdown(f"{table.title}. {overall.caption}")
        sections.append(
            f"## Table {number}\n\n{caption}\n\n{tables.serialize_markdown(table)}{image_link}"
        )
    return sections

"""The commands that read and write directories. A keyword argument is the flag of the same name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from core.datasets.dataset import Dataset
from core.evaluation.comparison import ComparisonSummary, MetricOptions
from core.evaluation.config import DEFAULT_SAMPLE_COUNT, CrossValidationConfig, needs_surface_errors
from core.evaluation.figure_options import FigureOptions
from core.evaluation.landmark_errors import LandmarkErrors
from core.models.bundle import load_model
from core.progress import finish
from core.synthetic.population import EXPRESSIONS
from core.tasks.compare import run_comparison
from core.tasks.cross_validate import run_cross_validation
from core.tasks.evaluate import create_evaluation_config, run_evaluation
from core.tasks.generate import generate_faces
from core.tasks.interpolate import interpolate_scans
from core.tasks.mesh_kinds import MeshKind
from core.tasks.prepare import PrepareOptions, prepare_dataset
from core.tasks.synth import synthesize_dataset
from core.tasks.tables import write_paper_tables
from core.tasks.train import TrainingResult, run_training
from facestudio.meshes import PathLike, to_optional_path


def interpolate(
    start: PathLike,
    end: PathLike,
    output_directory: PathLike,
    *,
    steps: int,
    model: PathLike | None = None,
    only: str | None = None,
    bare: bool = False,
    face: int | tuple[int, int] | None = None,
    mesh: MeshKind = "template",
    overwrite: bool = False,
) -> dict[str, str]:
    """Write `steps` meshes from one scan to another, and return their `status` and `reason`."""
    return finish(
        interpolate_scans(
            Path(start),
            Path(end),
            steps,
            Path(output_directory),
            load_model(to_optional_path(model)),
            component=only,
            raw_output=bare,
            face_numbers=[face] if isinstance(face, int) else face or (),
            mesh_kind=mesh,
            overwrite=overwrite,
        )
    )


def generate(
    output_directory: PathLike,
    *,
    count: int,
    model: PathLike | None = None,
    label: str | None = None,
    unusual: float = 1,
    seed: int = 0,
    mesh: MeshKind = "template",
    overwrite: bool = False,
) -> list[Path]:
    """Write `count` new faces, and return their paths."""
    latent_model = load_model(to_optional_path(model))
    return finish(
        generate_faces(
            count, Path(output_directory), latent_model, label, seed, unusual, overwrite, mesh
        )
    )


def synth(
    output_directory: PathLike,
    *,
    subjects: int,
    labels: Sequence[str] = tuple(EXPRESSIONS),
    low_quality: bool = False,
    seed: int = 0,
    split: str | None = None,
) -> Dataset:
    """Write a dataset of people from the built-in population."""
    return finish(
        synthesize_dataset(Path(output_directory), subjects, labels, seed, low_quality, split=split)
    )


def prepare(
    scan_directory: PathLike,
    output_directory: PathLike,
    *,
    registered: bool = False,
    pattern: str | None = None,
    table: PathLike | None = None,
    method: str | None = None,
    unit: str | None = None,
    landmarks: PathLike | None = None,
    template: PathLike | None = None,
    map_size: int | None = None,
    unwrap: str = "face",
    split: str | None = None,
    scheduler: str | None = None,
) -> Dataset:
    """Create a dataset from a directory of scans, or update one."""
    options = PrepareOptions(
        registered=registered,
        method=method,
        unit=unit,
        template=to_optional_path(template),
        map_size=map_size,
        unwrap=unwrap,
        pattern=pattern,
        split=split,
        table=to_optional_path(table),
    )
    landmarks_path = to_optional_path(landmarks)
    return finish(
        prepare_dataset(
            Path(scan_directory), Path(output_directory), options, landmarks_path, scheduler
        )
    )


def train(
    dataset: PathLike,
    run_directory: PathLike,
    *,
    preset: str | None = None,
    parent: PathLike | None = None,
    config: PathLike | None = None,
    resume: bool = False,
    device: str = "auto",
    **settings: Any,
) -> TrainingResult:
    """Train a model. `parent` is `--from`, and `settings` are the keys of a config file."""
    return finish(
        run_training(
            Path(dataset),
            Path(run_directory),
            overrides=settings,
            config_path=to_optional_path(config),
            preset=preset,
            parent=parent,
            should_resume=resume,
            device=device,
        )
    )


def evaluate(
    dataset: PathLike,
    output_directory: PathLike,
    *,
    models: Sequence[PathLike] = (),
    meshes: Mapping[str, PathLike] | None = None,
    task: str | None = None,
    measure: str | None = None,
    over: str = "vertices",
    cut_off: float | None = None,
    surfaces: bool = False,
    samples: int = DEFAULT_SAMPLE_COUNT,
    legend: Mapping[str, str] | None = None,
    figure_width: str | float = FigureOptions.width,
    overwrite: bool = False,
) -> ComparisonSummary:
    """Score `models` on the dataset's test subjects, and write the report."""
    config = create_evaluation_config(
        Path(dataset),
        model_names=[str(model) for model in models],
        external_results=[(name, Path(path)) for name, path in (meshes or {}).items()],
        task=task,
        sample_count=samples,
        measure=measure,
        include_surface_errors=surfaces,
    )
    options = MetricOptions(measure, over, cut_off)
    figure_options = FigureOptions(legend or {}, figure_width)
    return finish(
        run_evaluation(config, options, figure_options, Path(output_directory), overwrite)
    )


def cross_validate(
    dataset: PathLike,
    output_directory: PathLike | None = None,
    *,
    folds: int = 5,
    preset: str | None = None,
    parent: PathLike | None = None,
    config: PathLike | None = None,
    device: str = "auto",
    measure: str | None = None,
    over: str = "vertices",
    cut_off: float | None = None,
    surfaces: bool = False,
    legend: Mapping[str, str] | None = None,
    figure_width: str | float = FigureOptions.width,
    **settings: Any,
) -> ComparisonSummary:
    """Train and test on `folds` folds of the subjects, or resume that, and write the report.

    `parent` and `settings` are as for `train`.
    """
    cross_validation_config = CrossValidationConfig(
        Path(dataset),
        folds,
        to_optional_path(output_directory),
        overrides=settings,
        config_path=to_optional_path(config),
        preset=preset,
        parent=parent,
        device=device,
        include_surface_errors=surfaces or needs_surface_errors(measure),
    )
    options = MetricOptions(measure, over, cut_off)
    figure_options = FigureOptions(legend or {}, figure_width)
    _, summary = finish(run_cross_validation(cross_validation_config, options, figure_options))
    return summary


def compare(
    output_directory: PathLike,
    *,
    scans: PathLike | None = None,
    landmarks: PathLike | None = None,
    models: Sequence[PathLike] = (),
    overwrite: bool = False,
) -> LandmarkErrors:
    """Compare the registration methods on scans with known landmarks, and write the results."""
    return finish(
        run_comparison(
            Path(output_directory),
            to_optional_path(scans),
            to_optional_path(landmarks),
            [Path(model) for model in models],
            overwrite,
        )
    )


def tables(
    dataset: PathLike,
    output_directory: PathLike,
    *,
    minutes: float = 10,
    samples: int = DEFAULT_SAMPLE_COUNT,
    device: str = "auto",
) -> list[str]:
    """Train every method of the paper's Tables 2 to 6, and return the tasks that were covered."""
    return finish(
        write_paper_tables(Path(dataset), Path(output_directory), minutes, samples, device)
    )

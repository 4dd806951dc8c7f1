"""Train a model on a dataset or on a directory of raw scans, or resume a run."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from core.datasets.aligned_faces import compute_mean_shape
from core.datasets.dataset import Dataset, is_dataset, open_dataset
from core.datasets.examples import (
    Examples,
    get_evaluation_pairs,
    get_task_labels,
    get_training_pairs,
)
from core.datasets.split import compute_digest
from core.errors import StudioError
from core.mesh.mesh import Points, Scalars
from core.models.bundle import read_model, save_model
from core.models.model import DatasetProvenance, LatentModel, Model
from core.models.paths import (
    START_BUNDLE_NAME,
    get_model_name,
    get_scan_dataset_directory,
    read_dataset_directories,
)
from core.models.personal_data import PrivacyStatus
from core.models.registry import build_network
from core.progress import Progress, ProgressGenerator, scale_progress
from core.storage.atomic import check_path_unused, create_directory_atomically
from core.storage.locks import acquire_write_lock
from core.tasks.parent_model import select_parent
from core.template.template import load_template
from core.training.config import get_requested_method, read_config_file, resolve_config
from core.training.devices import select_device
from core.training.distributed import init_distributed
from core.training.initialization import create_initial_network
from core.training.loop import CHECKPOINT_FILENAME, TrainingLoop
from core.training.method_spec import Overrides
from core.training.methods import get_raw_scan_method
from core.training.protection import choose_privacy, fit_face_prior
from core.training.run_manifest import RunManifest, read_run_manifest, write_run_manifest
from core.training.trainer import Trainer

INTERIM_CODE_COUNT = 96
"""Until a run ends, Algorithm 1's Gaussians are fitted to this many examples."""
TEMPLATE_FILENAME = "template.npz"
"""In a run directory: the model's template, if it is not the dataset's."""
PREPARATION_FRACTION = 0.15
"""The approximate fraction of a run on raw scans that their preparation takes."""


@dataclass(frozen=True)
class TrainingResult:
    validation_error_mm: float
    has_validation_subjects: bool
    """False if the dataset has no validation subjects, so that the training set was used."""
    scan_count: int
    exclusion_summary: str
    """A summary of the dataset's unusable scans, such as "2 failed"."""
    privacy: PrivacyStatus


def run_training(
    input_directory: Path | None,
    run_directory: Path,
    *,
    overrides: Overrides | None = None,
    config_path: Path | None = None,
    preset: str | None = None,
    parent: Path | str | None = None,
    should_resume: bool = False,
    device: str = "auto",
) -> ProgressGenerator[TrainingResult]:
    """Start or resume a run. The command line and the window both call this.

    `input_directory` is a dataset or a directory of raw scans. If it is None, the run resumes on
    the dataset that it recorded. `overrides` take precedence over the file at `config_path`.
    `parent` is the model to fine-tune; a string may also name a pretrained model, or be `scratch`.
    None selects the starter if the dataset has few subjects.
    """
    if input_directory is None:
        return resume_training(read_dataset_directories(run_directory)[-1], run_directory, device)
    has_raw_scans = input_directory.is_dir() and not is_dataset(input_directory)
    if should_resume:
        dataset_directory = (
            get_scan_dataset_directory(run_directory) if has_raw_scans else input_directory
        )
        return resume_training(dataset_directory, run_directory, device)
    file_overrides = read_config_file(config_path) if config_path else {}
    overrides = {**file_overrides, **(overrides or {})}
    method = get_requested_method(overrides)
    splits = [open_dataset(input_directory)] if is_dataset(input_directory) else []
    parent, overrides = select_parent(parent, preset, overrides, splits)
    start_run = train_on_scans if has_raw_scans and method.learns_from_raw_scans else train_model
    return start_run(input_directory, run_directory, overrides, preset, parent, device)


def train_model(
    dataset_directory: Path,
    run_directory: Path,
    overrides: Overrides | None = None,
    preset: str | None = None,
    parent_directory: Path | None = None,
    device: str = "auto",
    *,
    split: dict[str, str] | None = None,
) -> ProgressGenerator[TrainingResult]:
    """Start a run in a new `run_directory`. `overrides` are settings by name, such as `task`.

    The model in `parent_directory` supplies the task and the architecture, unless overridden.
    `split` replaces the dataset's own.
    """
    yield Progress("Opening the dataset", 0)
    with init_distributed(select_device(device)) as context:
        if context.is_rank_zero:
            check_path_unused(run_directory)
        dataset = open_dataset(dataset_directory).replace_split(split)
        overrides = overrides or {}
        parent_directory = parent_directory or get_requested_method(overrides).get_default_parent(
            preset, overrides
        )
        parent = read_model(parent_directory) if parent_directory else None
        if parent and not parent.template.has_same_topology(dataset.template):
            raise StudioError(
                f"{parent_directory} was trained on another template than {dataset_directory}: "
                f"the model has {len(parent.template.vertices):,} vertices and the dataset has "
                f"{len(dataset.template.vertices):,}. Both need identical triangle indices."
            )
        parent_network = parent.network if parent else None
        settings = resolve_config(
            preset, overrides, parent.network.architecture if parent else None
        )
        labels = get_task_labels(dataset, settings.task)
        pairs = get_training_pairs(dataset, settings.task, labels)
        targets = list({target.key: target for _, target, _ in pairs}.values())

        yield Progress(f"Aligning {len(targets)} faces", 0)
        is_validated = bool(get_evaluation_pairs(dataset, "validation", settings.task, labels))
        privacy = choose_privacy(settings, dataset, targets, parent, is_validated)
        face_prior = None
        vertex_weights = None
        if privacy.is_protected:
            face_prior, mean = fit_face_prior(dataset, targets, parent)
            vertex_weights = face_prior.template.areas * face_prior.vertex_mask
        else:
            mean = parent.network.mean.numpy() if parent else compute_mean_shape(dataset, targets)
        training, validation = _load_examples(dataset, settings.task, labels, mean, vertex_weights)
        settings = settings.method_spec.adapt_settings(settings, overrides, training)

        note = f"Starting from {get_model_name(parent_directory)}." if parent_directory else ""
        yield Progress("Fitting the starting point", 0, note)
        network = create_initial_network(
            settings, labels, training, validation, parent_network, face_prior
        )
        trainer = Trainer(network, settings, context)
        parent_sources = parent.sources if parent else []
        parent_datasets = read_dataset_directories(parent_directory) if parent_directory else []
        manifest = RunManifest(
            settings=settings,
            labels=labels,
            sources=[*parent_sources, _get_provenance(dataset)],
            dataset_directories=[*parent_datasets, dataset_directory.resolve()],
            examples_hash=_hash_examples(training, validation),
            privacy=privacy,
        )
        if context.is_rank_zero:
            with create_directory_atomically(run_directory) as temporary_directory:
                write_run_manifest(temporary_directory, manifest)
                if network.template is not dataset.template:
                    network.template.save(temporary_directory / TEMPLATE_FILENAME)
                trainer.save_checkpoint(temporary_directory / CHECKPOINT_FILENAME)
        return (yield from _fit_model(trainer, training, validation, manifest, run_directory))


def train_on_scans(
    scan_directory: Path,
    run_directory: Path,
    overrides: Overrides | None = None,
    preset: str | None = None,
    parent_directory: Path | None = None,
    device: str = "auto",
) -> ProgressGenerator[TrainingResult]:
    """Prepare the raw scans as a dataset beside `run_directory`, and train on that dataset."""
    # Preparation needs geometry libraries that training on a prepared dataset must not import.
    from core.datasets.filename_parsing import AmbiguousNamesError
    from core.tasks.prepare import PrepareOptions, prepare_dataset

    overrides = {"method": get_raw_scan_method().name, **(overrides or {})}
    check_path_unused(run_directory)
    method = resolve_config(preset, overrides).method_spec  # fails before the slow preparation
    if not method.learns_from_raw_scans:
        raise StudioError(
            f"The method {method.name} does not learn from raw scans; prepare {scan_directory}."
        )
    preparation = prepare_dataset(
        scan_directory, get_scan_dataset_directory(run_directory), PrepareOptions(method="rawscan")
    )
    try:
        dataset = yield from scale_progress(preparation, 0, PREPARATION_FRACTION)
    except AmbiguousNamesError as error:
        raise StudioError(
            f"{error} Pass that option to `facestudio prepare --method rawscan`, and train on the "
            "dataset that it writes."
        ) from error
    for entry in dataset.entries:
        if entry.status == "failed":
            yield Progress("Preparing scans", PREPARATION_FRACTION, entry.reason)
    training = train_model(
        dataset.directory, run_directory, overrides, preset, parent_directory, device
    )
    return (yield from scale_progress(training, PREPARATION_FRACTION, 1))


def resume_training(
    dataset_directory: Path,
    run_directory: Path,
    device: str = "auto",
    *,
    split: dict[str, str] | None = None,
) -> ProgressGenerator[TrainingResult]:
    """Continue a run from its last checkpoint, with its original settings and `split`."""
    yield Progress("Loading the checkpoint", 0)
    dataset = open_dataset(dataset_directory).replace_split(split)
    manifest = read_run_manifest(run_directory)
    settings = manifest.settings
    mismatch_error = StudioError(
        f"{run_directory} was started on a dataset other than {dataset_directory}, or the "
        "dataset has changed since; start a new run from this one instead."
    )
    if manifest.sources[-1] != _get_provenance(dataset):
        raise mismatch_error
    with init_distributed(select_device(device)) as context:
        template_path = run_directory / TEMPLATE_FILENAME
        template = load_template(template_path) if template_path.exists() else dataset.template
        network = build_network(settings.architecture, template, manifest.labels)
        trainer = Trainer(network, settings, context)
        trainer.load_checkpoint(run_directory / CHECKPOINT_FILENAME)
        vertex_weights = network.get_alignment_weights() if manifest.privacy.is_protected else None
        mean = network.mean.cpu().numpy()
        training, validation = _load_examples(
            dataset, settings.task, manifest.labels, mean, vertex_weights
        )
        if _hash_examples(training, validation) != manifest.examples_hash:
            raise mismatch_error
        return (yield from _fit_model(trainer, training, validation, manifest, run_directory))


def _get_provenance(dataset: Dataset) -> DatasetProvenance:
    return DatasetProvenance(
        dataset.id, dataset.split_hash, is_synthetic=dataset.preprocessing is None
    )


def _load_examples(
    dataset: Dataset, task: str, labels: list[str], mean: Points, vertex_weights: Scalars | None
) -> tuple[Examples, Examples]:
    """Return `(training, validation)`, which are one object if there is no validation subject."""
    pairs = get_training_pairs(dataset, task, labels)
    training = Examples.from_pairs(dataset, pairs, labels, mean, vertex_weights)
    validation_pairs = get_evaluation_pairs(dataset, "validation", task, labels)
    if task == "enhance":  # scanner noise is symmetric; identities and expressions need not be
        training = training.add_mirror_images()
    if not validation_pairs:
        return training, training
    return training, Examples.from_pairs(dataset, validation_pairs, labels, mean, vertex_weights)


def _hash_examples(training: Examples, validation: Examples) -> str:
    keys_and_labels = [
        [(entry.key, entry.label) for entry in examples.shapes.entries]
        for examples in (training, validation)
    ]
    return compute_digest(repr(keys_and_labels))


def _fit_model(
    trainer: Trainer,
    training: Examples,
    validation: Examples,
    manifest: RunManifest,
    run_directory: Path,
) -> ProgressGenerator[TrainingResult]:
    network = trainer.generator
    settings = manifest.settings
    privacy = manifest.privacy
    data_module = settings.method_spec.create_data_module(
        network, settings, training, validation, privacy
    )

    def save_best_model(is_final: bool) -> None:
        model = Model(network, manifest.sources, is_personal_data=privacy.is_personal_data)
        if model.task == "represent":
            distribution, distributions_by_label = data_module.fit_code_distributions(
                None if is_final else INTERIM_CODE_COUNT
            )
            model = LatentModel(
                network,
                model.sources,
                distribution,
                distributions_by_label,
                is_personal_data=model.is_personal_data,
            )
        if not trainer.state.validation_records:
            save_model(model, run_directory / START_BUNDLE_NAME)
        save_model(model, run_directory / "model")

    with acquire_write_lock(run_directory) if trainer.context.is_rank_zero else nullcontext():
        loop = TrainingLoop(trainer, data_module, run_directory, save_best_model)
        best_error_mm = yield from loop.fit()
    return TrainingResult(
        validation_error_mm=best_error_mm,
        has_validation_subjects=validation is not training,
        scan_count=len({entry.key for entry in training.shapes.entries}),
        exclusion_summary=training.shapes.dataset.format_unusable_counts(),
        privacy=privacy,
    )

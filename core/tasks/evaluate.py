"""Compare models, reference baselines and external results on a dataset's test subjects."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

import numpy as np

from core.datasets.dataset import Dataset, open_dataset
from core.datasets.examples import get_task_labels
from core.datasets.label_synonyms import match_label
from core.datasets.same_person import find_leaked_scans
from core.errors import StudioError
from core.evaluation.comparison import ComparisonSummary, MethodScore, MetricOptions
from core.evaluation.config import EvaluationConfig, needs_surface_errors
from core.evaluation.data_leakage import check_test_leakage
from core.evaluation.evaluator import EvaluationResult, Evaluator, PairPredictions
from core.evaluation.external_results import create_external_method
from core.evaluation.figure_options import FigureOptions
from core.evaluation.predictors import EvaluatedMethod, create_model_method
from core.evaluation.report import check_report_outputs, write_report
from core.evaluation.starting_point import have_equal_weights, is_run_model, load_starting_point
from core.models.bundle import read_model
from core.models.model import Model
from core.models.paths import TASK_DESCRIPTIONS, get_model_name, resolve_model_directory
from core.progress import Progress, ProgressGenerator, finish, scale_progress
from core.tasks.command_text import format_evaluate_command

FITTING_FRACTION = 0.3


def create_evaluation_config(
    dataset_directory: Path,
    *,
    model_names: Sequence[str],
    external_results: Sequence[tuple[str, Path]],
    task: str | None,
    sample_count: int,
    measure: str | None,
    include_surface_errors: bool,
) -> EvaluationConfig:
    """With no method to score, score the starter. Take surface errors if `measure` needs them."""
    if not model_names and not external_results:
        model_names = ["starter"]
    return EvaluationConfig(
        dataset_directory=dataset_directory,
        model_directories=tuple(resolve_model_directory(name, task) for name in model_names),
        external_results=tuple(external_results),
        task=task,
        sample_count=sample_count,
        include_surface_errors=include_surface_errors or needs_surface_errors(measure),
    )


def run_evaluation(
    config: EvaluationConfig,
    options: MetricOptions,
    figure_options: FigureOptions,
    output_directory: Path,
    overwrite: bool,
) -> ProgressGenerator[ComparisonSummary]:
    """Evaluate, and write a report that quotes the command line that reproduces it."""
    check_report_outputs(output_directory, overwrite)
    result = yield from evaluate_methods(config)
    summary = ComparisonSummary(result.comparison, options, figure_options)
    command = format_evaluate_command(config, summary)
    yield from write_report(summary, output_directory, command, overwrite)
    return summary


@dataclass(frozen=True)
class _Row:
    """A method that is created later, so that progress is reported between the baselines' fits."""

    create_method: Callable[[], EvaluatedMethod]
    is_added: bool
    """Whether it is excluded from the default cutoff."""
    trained_index: int | None = None
    """For a starting point, the index of its trained model's row."""
    equals_trained: bool = False


def evaluate_methods(config: EvaluationConfig) -> ProgressGenerator[EvaluationResult]:
    """Score the models, the external results, the models' starting points and the baselines."""
    yield Progress("Loading the models", 0)
    if config.sample_count == 1:
        raise StudioError("The sample count is 1; diversity needs at least 2, and 0 disables it.")
    dataset = open_dataset(config.dataset_directory).replace_split(config.split)
    models = [read_model(directory) for directory in config.model_directories]
    task = config.task or (models[0].task if models else "represent")
    # Only the first model restricts the labels, so that adding a method never changes the pairs.
    all_labels = get_task_labels(dataset, task)
    labels = [label for label in all_labels if not models or match_label(label, models[0].labels)]
    methods = [
        _create_checked_method(model, directory, dataset, task)
        for directory, model in zip(config.model_directories, models, strict=True)
    ]
    _check_unique_names(
        [method.name for method in methods] + [name for name, _ in config.external_results]
    )
    leaked_scans = yield from scale_progress(find_leaked_scans(dataset), 0, 0)
    evaluator = Evaluator(
        dataset,
        task,
        labels,
        include_surface_errors=config.include_surface_errors or bool(config.external_results),
        leaked_scans=leaked_scans,
    )
    methods += [
        create_external_method(name, directory, dataset.template, evaluator.pairs)
        for name, directory in config.external_results
    ]
    rows = [_Row(partial(replace, method), index > 0) for index, method in enumerate(methods)]
    runs_without_start = []
    for index, (directory, model) in enumerate(zip(config.model_directories, models, strict=True)):
        if row := _create_start_row(model, directory, methods[index], index):
            rows.append(row)
        elif is_run_model(directory):
            runs_without_start.append(methods[index].name)
    rows += _list_baseline_rows(evaluator, models)
    methods, scores = yield from _score_rows(evaluator, rows, config.sample_count)
    comparison = replace(
        evaluator.build_comparison(scores),
        unscored_labels=tuple(label for label in all_labels if label not in labels),
        added_methods=frozenset(
            score.name for score, row in zip(scores, rows, strict=True) if row.is_added
        ),
        runs_without_start=tuple(runs_without_start),
    )
    return EvaluationResult(comparison, partial(evaluator.predict_pair, methods))


def predict_pooled_pair(
    evaluations: Sequence[EvaluationConfig],
    fold_pair_counts: Sequence[int],
    pair_index: int,
    method_indices: Sequence[int],
    use_surface_distance: bool,
) -> PairPredictions:
    """Evaluate the fold of `pair_index` again, so that no fold's models stay in memory."""
    fold_index = int(np.searchsorted(np.cumsum(fold_pair_counts), pair_index, side="right"))
    result = finish(evaluate_methods(evaluations[fold_index]))
    local_index = pair_index - sum(fold_pair_counts[:fold_index])
    return result.predict_pair(local_index, method_indices, use_surface_distance)


def _create_start_row(
    model: Model, model_directory: Path, method: EvaluatedMethod, row_index: int
) -> _Row | None:
    if not (starting_point := load_starting_point(model, model_directory)):
        return None
    description, start_model = starting_point
    name = f"{method.name} ({description})"
    start_method = create_model_method(name, start_model, method.leakage_status)
    return _Row(
        partial(replace, start_method, latent_model=None),
        is_added=True,
        trained_index=row_index,
        equals_trained=have_equal_weights(model, start_model),
    )


def _list_baseline_rows(evaluator: Evaluator, models: list[Model]) -> list[_Row]:
    baselines = evaluator.baselines
    architectures = [model.network.architecture for model in models]
    # The first baselines of `represent` are PCA, in the order of `list_pca_variants`.
    variants = baselines.list_pca_variants(architectures) if evaluator.task == "represent" else []
    added_variants = set(variants) - set(baselines.list_pca_variants(architectures[:1]))
    return [
        _Row(factory, variant in added_variants)
        for factory, variant in zip_longest(baselines.list_factories(architectures), variants)
    ]


def _score_rows(
    evaluator: Evaluator, rows: list[_Row], sample_count: int
) -> ProgressGenerator[tuple[list[EvaluatedMethod], list[MethodScore]]]:
    methods: list[EvaluatedMethod] = []
    for index, row in enumerate(rows):
        yield Progress("Fitting the baselines", FITTING_FRACTION * index / len(rows))
        method = row.create_method()
        while any(method.name == earlier.name for earlier in methods):
            method = replace(method, name=f"{method.name} (plain)")
        methods.append(method)
    distinct_methods = [
        method for method, row in zip(methods, rows, strict=True) if not row.equals_trained
    ]
    scoring = evaluator.score_methods(distinct_methods, sample_count)
    distinct_scores = iter((yield from scale_progress(scoring, FITTING_FRACTION, 1)))
    scores: list[MethodScore] = []
    for method, row in zip(methods, rows, strict=True):
        if row.trained_index is None:
            scores.append(next(distinct_scores))
            continue
        trained = scores[row.trained_index]
        score = trained if row.equals_trained else next(distinct_scores)
        scores.append(
            replace(score, name=method.name, sampling_metrics=None, trained_name=trained.name)
        )
    return methods, scores


def _create_checked_method(
    model: Model, model_directory: Path, dataset: Dataset, task: str
) -> EvaluatedMethod:
    """Raise StudioError unless `model` has the same task and template as the evaluation."""
    if model.task != task:
        raise StudioError(
            f"{model_directory} was trained to {TASK_DESCRIPTIONS[model.task]}, "
            f"not to {TASK_DESCRIPTIONS[task]}; "
            "compare one task at a time."
        )
    if not model.template.has_same_topology(dataset.template):
        raise StudioError(
            f"{model_directory} was trained on another template ({len(model.template.vertices):,} "
            f"vertices) than that of {dataset.directory} ({len(dataset.template.vertices):,} "
            "vertices). Both need identical triangle indices."
        )
    return create_model_method(
        get_model_name(model_directory),
        model,
        check_test_leakage(model.sources, model_directory, dataset),
    )


def _check_unique_names(method_names: list[str]) -> None:
    for name, method_count in Counter(method_names).items():
        if method_count > 1:
            raise StudioError(f"{method_count} methods are named {name}; each needs a unique name.")

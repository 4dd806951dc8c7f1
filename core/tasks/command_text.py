"""Format the command lines that reproduce a result, quoted for the platform's shell."""

import json
import os
import shlex
import subprocess
from pathlib import Path

from core.evaluation.comparison import ComparisonSummary
from core.evaluation.config import CrossValidationConfig, EvaluationConfig
from core.evaluation.figure_options import FigureOptions
from core.models.paths import PRETRAINED_MODEL_DIRECTORY, get_model_name, is_model_directory
from core.morphometrics.statistics.config import AnalysisConfig
from core.training.method_spec import SETTING_FLAGS


def format_evaluate_command(config: EvaluationConfig, summary: ComparisonSummary) -> str:
    argv = ["facestudio", "evaluate", str(config.dataset_directory.absolute())]
    argv += ["--task", summary.comparison.task]
    for directory in config.model_directories:
        model = (
            get_model_name(directory)
            if directory.parent == PRETRAINED_MODEL_DIRECTORY
            else directory.absolute()
        )
        argv.append(f"--model={model}")
    argv += [
        f"--meshes={name}={directory.absolute()}" for name, directory in config.external_results
    ]
    argv += _list_report_arguments(summary, config.include_surface_errors)
    argv += ["--samples", str(config.sample_count)]
    return _join_arguments([*argv, "--out", "evaluation"])


def format_cross_validate_command(
    config: CrossValidationConfig, summary: ComparisonSummary, output_directory: Path
) -> str:
    """Overrides that have no flag, which only Python can pass, are listed in a comment."""
    argv = ["facestudio", "cross-validate", str(config.dataset_directory.absolute())]
    argv += ["--folds", str(config.fold_count)]
    flag_values = {name: config.overrides.get(name) for name in SETTING_FLAGS}
    flag_values |= {
        "preset": config.preset,
        "from": config.parent,
        "config": config.config_path and config.config_path.absolute(),
    }
    if config.parent and is_model_directory(Path(config.parent)):
        flag_values["from"] = Path(config.parent).absolute()
    argv += [f"--{flag}={value}" for flag, value in flag_values.items() if value is not None]
    argv += _list_report_arguments(summary, config.include_surface_errors)
    command = _join_arguments([*argv, "--out", str(output_directory.absolute())])
    other_settings = [
        f"{name} = {json.dumps(value)}"
        for name, value in config.overrides.items()
        if name not in SETTING_FLAGS
    ]
    return f"{command}  # --config: {', '.join(other_settings)}" if other_settings else command


def _list_report_arguments(summary: ComparisonSummary, include_surface_errors: bool) -> list[str]:
    argv = ["--surfaces"] if include_surface_errors else []
    argv += ["--measure", summary.measure]
    argv += ["--over", summary.granularity]
    argv += ["--cut-off", repr(summary.cutoff)]
    figure_options = summary.figure_options
    argv += [f"--legend={name}={text}" for name, text in figure_options.legend.items()]
    if figure_options.width != FigureOptions.width:
        argv.append(f"--figure-width={figure_options.width}")
    return argv


def format_compare_command(
    scan_directory: Path | None, landmark_directory: Path | None, model_directories: list[Path]
) -> str:
    argv = ["facestudio", "compare"]
    if scan_directory:
        argv.append(str(scan_directory.absolute()))
    if landmark_directory:
        argv.append(f"--landmarks={landmark_directory.absolute()}")
    argv += [f"--model={directory.absolute()}" for directory in model_directories]
    return _join_arguments([*argv, "--out", "comparison"])


def format_analyze_command(source: Path, config: AnalysisConfig, table: Path | None = None) -> str:
    argv = ["facestudio", "analyze", str(source.absolute()), f"--by={config.by}"]
    argv += [f"--covariate={name}" for name in config.covariates]
    argv += [f"--categorical={name}" for name in config.categorical]
    argv += [f"--only={name}={value}" for name, value in config.filters]
    if table:
        argv.append(f"--table={table.absolute()}")
    if config.remove_size:
        argv.append("--remove-size")
    for flag, value, default in (
        ("baseline", config.baseline, AnalysisConfig.baseline),
        ("design", config.design, AnalysisConfig.design),
        ("component", config.component, AnalysisConfig.component),
        ("permutations", config.permutation_count, AnalysisConfig.permutation_count),
        ("seed", config.seed, AnalysisConfig.seed),
    ):
        if value != default:
            argv.append(f"--{flag}={value}")
    return _join_arguments([*argv, "--out", "analysis"])


def _join_arguments(argv: list[str]) -> str:
    return subprocess.list2cmdline(argv) if os.name == "nt" else shlex.join(argv)

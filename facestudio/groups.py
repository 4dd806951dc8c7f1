"""Group statistics. A keyword argument is the flag of `facestudio analyze` with that name."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from core.morphometrics.statistics.analysis import GroupAnalysis
from core.morphometrics.statistics.config import AnalysisConfig
from core.progress import finish
from core.tasks.analyze import analyze_group
from facestudio.meshes import PathLike, to_optional_path


def analyze(
    source: PathLike,
    output_directory: PathLike,
    *,
    by: str,
    covariates: str | Sequence[str] = (),
    table: PathLike | None = None,
    only: Mapping[str, str | float | Sequence[str | float]] | None = None,
    categorical: str | Sequence[str] = (),
    baseline: str | float = "",
    design: str = AnalysisConfig.design,
    remove_size: bool = False,
    component: str = AnalysisConfig.component,
    permutations: int = AnalysisConfig.permutation_count,
    seed: int = AnalysisConfig.seed,
    dense: bool = False,
    overwrite: bool = False,
) -> GroupAnalysis:
    """Test the effect of the column `by` on shape, write the results, and return them.

    `source` is a dataset, a directory of scans or a TPS file. `only` maps a column to the value or
    values that a scan must have.
    """
    config = AnalysisConfig(
        by=by,
        covariates=_to_strings(covariates),
        filters=tuple(
            (name, value) for name, values in (only or {}).items() for value in _to_strings(values)
        ),
        categorical=_to_strings(categorical),
        baseline=str(baseline),
        design=design,
        remove_size=remove_size,
        component=component,
        permutation_count=permutations,
        seed=seed,
    )
    return finish(
        analyze_group(
            Path(source), Path(output_directory), config, to_optional_path(table), overwrite, dense
        )
    )


def _to_strings(values: str | float | Sequence[str | float]) -> tuple[str, ...]:
    return (str(values),) if isinstance(values, str | int | float) else tuple(map(str, values))

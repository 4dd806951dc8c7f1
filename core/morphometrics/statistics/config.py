"""The options of a group analysis."""

from dataclasses import dataclass

from core.errors import StudioError

DESIGNS = ("auto", "between", "within")
COMPONENTS = ("total", "symmetric", "asymmetric")
SIGNIFICANCE_LEVEL = 0.05
MIN_PERMUTATION_COUNT = 19
"""With fewer, no p-value can reach SIGNIFICANCE_LEVEL."""
MAX_PERMUTATION_COUNT = 99_999


@dataclass(frozen=True)
class SampleConfig:
    """The options that decide which scans a sample has, and how they are aligned."""

    filters: tuple[tuple[str, str], ...] = ()
    remove_size: bool = False
    component: str = "total"
    keep_all_labels: bool = False
    keep_all_qualities: bool = False


@dataclass(frozen=True)
class AnalysisConfig:
    by: str = ""
    """The column whose effect on shape is tested."""
    covariates: tuple[str, ...] = ()
    filters: tuple[tuple[str, str], ...] = ()
    """`(column, value)` pairs. A scan is used if it has one of the values of each such column."""
    categorical: tuple[str, ...] = ()
    """Numeric columns whose values are codes for groups."""
    baseline: str = ""
    """The group of `by` that the others are compared with."""
    design: str = "auto"
    """Whether `by` is tested `between` subjects or `within` them, which is a paired test."""
    remove_size: bool = False
    component: str = "total"
    permutation_count: int = 999
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in (("design", DESIGNS), ("component", COMPONENTS)):
            if (value := getattr(self, name)) not in choices:
                raise StudioError(f"The {name} is {value!r}; expected one of {', '.join(choices)}.")
        if not MIN_PERMUTATION_COUNT <= self.permutation_count <= MAX_PERMUTATION_COUNT:
            raise StudioError(
                f"The number of permutations is {self.permutation_count}; expected "
                f"{MIN_PERMUTATION_COUNT} to {MAX_PERMUTATION_COUNT}."
            )
        if self.seed < 0:
            raise StudioError(f"The seed is {self.seed}; expected 0 or more.")

    @property
    def sample_config(self) -> SampleConfig:
        """Equal for configs that can share one sample."""
        filter_names = [name for name, _ in self.filters]
        names = {name.casefold() for name in (self.by, *self.covariates, *filter_names)}
        return SampleConfig(
            self.filters, self.remove_size, self.component, "label" in names, "quality" in names
        )

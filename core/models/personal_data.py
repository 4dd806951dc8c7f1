"""Whether a run's model is personal data, and the notice for the user. Imports no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.models.protection.limits import MIN_GRADIENT_SUBJECTS, MIN_SUBJECTS
from core.storage.versioned_json import read_versioned_json, wrap_read_errors


@dataclass(frozen=True)
class PrivacyStatus:
    """Stored in run.json. `is_personal_data` is stored in model.json too."""

    is_personal_data: bool = False
    """Whether the model's weights or template may reveal a scanned person."""
    is_protected: bool = False
    """Whether this run fits scanned subjects through `core.models.protection`."""
    is_linear_only: bool = False
    """Whether protection skips the gradient stages."""
    is_prior_only: bool = False
    """Whether protection also keeps the subjects out of the mean, the basis and the Gaussians."""

    def get_notice(self) -> str:
        """Return the text to show beside the run's result, or an empty string."""
        if self.is_personal_data:
            return (
                "This model is personal data: its files may reveal the faces that it was trained "
                "on. Share it only as you would share those scans."
            )
        if self.is_prior_only:
            return (
                f"With fewer than {MIN_SUBJECTS} training subjects the model takes no face shape "
                "from them, because even their mean would reveal them. "
                "The setting protect_subjects = false lifts this limit."
            )
        if self.is_linear_only:
            return (
                f"Only the linear path was fitted: without {MIN_GRADIENT_SUBJECTS} training "
                "subjects and a validation subject, the networks could memorise faces. "
                "The setting protect_subjects = false lifts this limit."
            )
        return ""


def parse_privacy(document: dict[str, Any]) -> PrivacyStatus:
    """Return the privacy fields of a run.json or model.json `document`.

    A document without `personal_data` was written without protection, so it is personal data if
    any of its sources is scanned.
    """
    has_scanned_source = not all(source["synthetic"] for source in document["sources"])
    return PrivacyStatus(
        is_personal_data=bool(document.get("personal_data", has_scanned_source)),
        is_protected=bool(document.get("protected")),
        is_linear_only=bool(document.get("linear_only")),
        is_prior_only=bool(document.get("prior_only")),
    )


def read_privacy(run_directory: Path) -> PrivacyStatus:
    document = read_versioned_json(run_directory, "run")
    with wrap_read_errors(run_directory):
        return parse_privacy(document)

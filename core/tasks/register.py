"""`register`: fit a template to each scan."""

from pathlib import Path
from typing import Any

from core.errors import StudioError
from core.inference.heads.rig import HeadRig
from core.progress import ProgressGenerator
from core.registration.rawscan_inference import load_rawscan_network
from core.registration.register import RegistrationOptions
from core.registration.result import Registration
from core.registration.template_loading import open_template
from core.registration.units import MM_PER_UNIT
from core.tasks import export
from core.tasks.batch import ScanBatch, ScanOutcome, plan_jobs, run_jobs


def register_scans(
    batch: ScanBatch,
    template_path: Path | None = None,
    model_path: Path | None = None,
    refine: bool = False,
) -> ProgressGenerator[list[ScanOutcome]]:
    jobs = plan_jobs(batch, template_path)
    options = load_registration_options(batch.method, batch.unit, template_path, model_path, refine)
    return (yield from run_jobs(jobs, options, write_registered_mesh))


def load_registration_options(
    method: str | None,
    unit: str | None,
    template_path: Path | None,
    model_path: Path | None,
    refine: bool,
) -> RegistrationOptions:
    """`model_path` and `refine` apply to the method `rawscan`, whose output is otherwise raw."""
    if unit is not None and unit not in MM_PER_UNIT:
        raise StudioError(f"The unit is {unit!r}; expected one of {', '.join(MM_PER_UNIT)}.")
    network = load_rawscan_network(model_path) if model_path else None
    return RegistrationOptions(
        template=open_template(template_path),
        method=method or RegistrationOptions.method,
        unit=unit,
        network=network,
        unrefined=method == "rawscan" and not refine,
    )


def write_registered_mesh(
    registration: Registration, path: Path, rig: HeadRig | None = None
) -> dict[str, Any]:
    if rig:
        export.write_rig(path, rig, registration, registration.vertices)
        return {"generated": True}
    export.write_registration(path, registration)
    return {}

"""`enhance`: remove a low-quality scanner's noise from each scan."""

from pathlib import Path

from core.models.bundle import load_for
from core.progress import ProgressGenerator
from core.tasks.batch import ScanBatch, ScanOutcome, plan_jobs, run_jobs
from core.tasks.translate import Translator


def enhance_scans(
    batch: ScanBatch, model_path: Path | None = None
) -> ProgressGenerator[list[ScanOutcome]]:
    jobs = plan_jobs(batch)
    translator = Translator(enhancement_model=load_for("enhance", model_path))
    options = batch.create_options(translator.template)
    return (yield from run_jobs(jobs, options, translator.write_result))

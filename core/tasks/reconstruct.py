"""`reconstruct`: pass each scan through a model, and measure the result's distance to the scan."""

import time
from functools import partial
from pathlib import Path
from typing import Any

from core.inference.heads.rig import HeadRig
from core.inference.reconstruction import Reconstruction, create_reconstruction, run_model
from core.models.bundle import load_model
from core.models.model import LatentModel
from core.progress import ProgressGenerator
from core.registration.result import Registration
from core.tasks import export
from core.tasks.batch import ScanBatch, ScanOutcome, plan_jobs, run_jobs


def reconstruct(
    registration: Registration, model: LatentModel, with_image: bool = False
) -> Reconstruction:
    """With `with_image`, the encoded face has the registration's face image, which is baked."""
    model.check_template(registration.template)
    output = run_model(model, registration.vertices, registration.colors)
    distances_mm = registration.scan.measure_distances(output.vertices)
    return create_reconstruction(registration, output, distances_mm, with_image=with_image)


def reconstruct_scans(
    batch: ScanBatch, model_path: Path | None = None
) -> ProgressGenerator[list[ScanOutcome]]:
    jobs = plan_jobs(batch)
    model = load_model(model_path)
    options = batch.create_options(model.template)
    return (yield from run_jobs(jobs, options, partial(_write_result, model)))


def _write_result(
    model: LatentModel, registration: Registration, path: Path, rig: HeadRig | None
) -> dict[str, Any]:
    start_time = time.perf_counter()
    reconstruction = reconstruct(registration, model)
    seconds = registration.seconds + time.perf_counter() - start_time
    if rig:
        export.write_rig(path, rig, registration, reconstruction.vertices)
    else:
        export.write_reconstruction(path, reconstruction)
    total_error = reconstruction.summary()
    return {
        "seconds": seconds,
        "generated": True,
        "mean_mm": total_error.mean_mm,
        "median_mm": total_error.median_mm,
        "p95_mm": total_error.p95_mm,
        "model_mm": reconstruction.summary("model").mean_mm,
        "code": reconstruction.encoded_face.code.tolist(),
    }

"""Time and memory of 999 permutations, beside R's vegan on the same aligned coordinates.

The model is a group and one covariate. Face Studio's time includes the per-vertex test, which
vegan's does not. Needs psutil, and for the peer the path of an Rscript that has vegan.
"""

import json
import subprocess
import sys
import time
from argparse import SUPPRESS, ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.group_statistics import Study, create_study_sample, sample_faces
from benchmarks.subprocess_measurements import read_peak_memory
from core.morphometrics.statistics.analysis import analyze_sample
from core.morphometrics.statistics.config import AnalysisConfig
from core.progress import finish
from core.template.template import get_built_in_template

R_PROGRAM = """
arguments <- commandArgs(TRUE)
table <- read.csv(arguments[1])
values <- readBin(arguments[2], "double", file.size(arguments[2]) / 4, size = 4)
coordinates <- matrix(values, nrow(table), byrow = TRUE)
seconds <- system.time(result <- vegan::adonis2(
  coordinates ~ covariate + group, table, permutations = 999, method = "euclidean", by = "terms"
))
cat(sprintf("%.12g", c(seconds[["elapsed"]], result["group", "R2"], result["group", "F"])))
"""


def measure_analysis(face_count: int, export_directory: Path | None) -> dict[str, float]:
    rng = np.random.default_rng(0)
    subjects = np.arange(face_count)
    columns = {"group": subjects % 2.0, "covariate": rng.normal(size=face_count)}
    study = Study(sample_faces(face_count, rng), subjects, columns)
    config = AnalysisConfig("group", ("covariate",))
    start_time = time.perf_counter()
    sample = create_study_sample(study, get_built_in_template(), config)
    aligned_time = time.perf_counter()
    analysis = finish(analyze_sample(sample, config))
    metrics = {
        "alignment": aligned_time - start_time,
        "test": time.perf_counter() - aligned_time,
        "r_squared": analysis.r_squared,
        "f": analysis.f_statistic,
    }
    if export_directory:
        sample.coordinates.tofile(export_directory / "coordinates")
        table = np.column_stack(list(columns.values()))
        np.savetxt(
            export_directory / "table.csv",
            table,
            "%.17g",
            ",",
            header="group,covariate",
            comments="",
        )
    return metrics | read_peak_memory()


def print_measurement(face_count: int, *arguments: str) -> None:
    """Measure in a new process, so that the peak memory is this analysis's."""
    command = [sys.executable, "-m", "benchmarks.group_speed", f"--child={face_count}", *arguments]
    metrics = json.loads(subprocess.check_output(command))
    print(
        f"| Face Studio | {face_count:,} | {metrics['alignment']:.1f} | {metrics['test']:.1f} | "
        f"{metrics['peak MB']:.0f} | {metrics['r_squared']:.9f} | {metrics['f']:.7f} |",
        flush=True,
    )


def print_vegan_measurement(rscript: Path, directory: Path, timeout_seconds: float | None) -> None:
    command = [rscript, "-e", R_PROGRAM, directory / "table.csv", directory / "coordinates"]
    try:
        output = subprocess.check_output(list(map(str, command)), timeout=timeout_seconds)
    except subprocess.TimeoutExpired:
        print(f"| vegan | | | over {timeout_seconds} | | | |", flush=True)
        return
    seconds, r_squared, f_statistic = map(float, output.split())
    print(f"| vegan | | | {seconds:.1f} | | {r_squared:.9f} | {f_statistic:.7f} |", flush=True)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("rscript", type=Path, nargs="?")
    parser.add_argument("--faces", type=int, default=600, help="also run with ten times as many")
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="for vegan")
    parser.add_argument("--child", type=int, help=SUPPRESS)
    parser.add_argument("--export", type=Path, help=SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(json.dumps(measure_analysis(arguments.child, arguments.export)))
        return
    print("| | Faces | Alignment and PCA, s | Test, s | Peak MB | R² | F |")
    print("|---|---|---|---|---|---|---|")
    with TemporaryDirectory() as directory:
        print_measurement(arguments.faces, f"--export={directory}")
        if arguments.rscript:
            print_vegan_measurement(arguments.rscript, Path(directory), arguments.timeout)
    print_measurement(10 * arguments.faces)


if __name__ == "__main__":
    main()

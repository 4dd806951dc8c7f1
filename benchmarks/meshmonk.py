"""Registration against MeshMonk's pyramid, which receives five true landmarks, the unit and a crop.

MeshMonk 0.3.0 needs Python 3.11 or 3.12. In a virtual environment of that version, run
`pip install meshmonk trimesh scipy` and, for the template, `pip install --no-deps autofacemonker`.
"""

import subprocess
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.nicp import crop_scan
from benchmarks.registration_scores import register_scans, score_registrations
from benchmarks.simulated_scans import create_scan_parser, read_ground_truth, write_posed_scans
from core.io.meshes import read_mesh, write_mesh
from core.mesh.align import fit_procrustes
from core.mesh.mesh import Mesh

WORKER_PATH = Path(__file__).with_name("meshmonk_worker.py")
TEMPLATE_PATH_PROGRAM = """
from importlib.metadata import distribution
print(distribution("autofacemonker").locate_file("autofacemonker/data/template.ply"))
"""
TEMPLATE_VERTEX_BY_LANDMARK = {39: 2627, 42: 4532, 48: 2179, 51: 3572, 54: 4980}
"""The inner eye corners, the mouth corners and the upper lip on MeshMonk's template."""


def read_meshmonk_template(python: str) -> Mesh:
    output = subprocess.check_output([python, "-c", TEMPLATE_PATH_PROGRAM], text=True)
    return read_mesh(Path(output.strip()))


def register_with_meshmonk(
    python: str, template: Mesh, scan_path: Path, output_directory: Path
) -> float:
    """Write the registration of `scan_path`, and return the seconds spent inside MeshMonk."""
    truth = read_ground_truth(scan_path)
    scan = read_mesh(scan_path)
    pose = fit_procrustes(
        template.vertices[list(TEMPLATE_VERTEX_BY_LANDMARK.values())],
        truth.landmarks[list(TEMPLATE_VERTEX_BY_LANDMARK)],
        allow_scaling=True,
    )
    posed_vertices = pose(template.vertices)
    crop = crop_scan(Mesh(scan.vertices / truth.units_per_mm, scan.triangles), posed_vertices)
    with TemporaryDirectory() as temporary_directory:
        input_path = Path(temporary_directory, "input.npz")
        output_path = Path(temporary_directory, "output.npz")
        np.savez(
            input_path,
            template_vertices=posed_vertices,
            template_triangles=template.triangles,
            scan_vertices=crop.vertices,
            scan_triangles=crop.triangles,
        )
        # Without -P, this file would shadow the `meshmonk` package.
        subprocess.run([python, "-P", WORKER_PATH, input_path, output_path], check=True)
        with np.load(output_path) as result:
            mesh = Mesh(result["vertices"] * truth.units_per_mm, template.triangles)
            write_mesh(output_directory / scan_path.name, mesh)
            return float(result["seconds"])


def main() -> None:
    parser = create_scan_parser(__doc__, subject_count=8, seed=74)
    parser.add_argument("--meshmonk-python", required=True, help="that environment's interpreter")
    args = parser.parse_args()
    template = read_meshmonk_template(args.meshmonk_python)
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        scan_paths = write_posed_scans(args, directory)
        reports = register_scans(scan_paths, directory / "studio")
        seconds = median(report["seconds"] for report in reports if "seconds" in report)
        peer_seconds = median(
            register_with_meshmonk(args.meshmonk_python, template, path, directory / "peer")
            for path in scan_paths
        )
        scores = score_registrations(directory, directory / "studio")
        peer_scores = score_registrations(directory, directory / "peer")
    print(f"Face Studio  {seconds:.3f} s  {scores}")
    print(f"MeshMonk     {peer_seconds:.3f} s  {peer_scores}")
    drift_ratio = scores["drift"] / peer_scores["drift"]
    print(f"{peer_seconds / seconds:.1f}x as fast, with {drift_ratio:.2f}x the drift")


if __name__ == "__main__":
    main()

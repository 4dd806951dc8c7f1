"""`--method nicp` against trimesh's `nricp_amberg`, with the same template and landmarks.

trimesh receives the detected, scaled and cropped face; Face Studio's time includes detection.
Needs: pip install rtree
"""

import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import trimesh
from scipy.spatial import KDTree

from benchmarks.registration_scores import register_scans, score_registrations
from benchmarks.simulated_scans import create_scan_parser, write_posed_scans
from core.io.meshes import read_mesh, write_mesh
from core.mesh.align import fit_procrustes
from core.mesh.mesh import Mesh, Points
from core.mesh.submesh import extract_submesh
from core.registration.landmarks import detect_face
from core.registration.register import RegistrationOptions
from core.registration.scan_surface import build_scan_surface
from core.template.template import INNER_LANDMARKS, get_built_in_template

CROP_MM = 20


def crop_scan(scan: Mesh, template_vertices: Points) -> Mesh:
    """Return the triangles of `scan` within CROP_MM of the posed `template_vertices`."""
    distances = KDTree(template_vertices).query(scan.vertices, distance_upper_bound=CROP_MM)[0]
    keep_mask = np.isfinite(distances)[scan.triangles].all(axis=1)
    return extract_submesh(scan.vertices, scan.triangles[keep_mask])


def register_with_trimesh(scan_path: Path, output_directory: Path) -> float:
    """Write the registration of `scan_path`, and return the seconds spent in `nricp_amberg`."""
    template = get_built_in_template()
    mesh = read_mesh(scan_path)
    scan = build_scan_surface(mesh)
    detection = detect_face(scan)
    landmark_indices = template.landmarks[INNER_LANDMARKS]
    landmarks = detection.landmarks[INNER_LANDMARKS]
    to_file = detection.pose.compose_with(scan.to_file)
    pose = fit_procrustes(template.vertices[landmark_indices], landmarks, allow_scaling=True)
    posed_vertices = pose(template.vertices)
    crop = crop_scan(Mesh(to_file.invert()(mesh.vertices), mesh.triangles), posed_vertices)
    start_time = time.perf_counter()
    vertices = trimesh.registration.nricp_amberg(
        trimesh.Trimesh(posed_vertices, template.triangles, process=False),
        trimesh.Trimesh(crop.vertices, crop.triangles, process=False),
        source_landmarks=landmark_indices,
        target_positions=landmarks,
    )
    seconds = time.perf_counter() - start_time
    write_mesh(output_directory / scan_path.name, Mesh(to_file(vertices), template.triangles))
    return seconds


def main() -> None:
    args = create_scan_parser(__doc__, subject_count=2, seed=73).parse_args()
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        paths = write_posed_scans(args, directory)
        reports = register_scans(paths, directory / "studio", RegistrationOptions(method="nicp"))
        seconds = median(report["seconds"] for report in reports if "seconds" in report)
        scores = score_registrations(directory, directory / "studio")
        print(f"Face Studio  {seconds:.2f} s  {scores}", flush=True)
        peer_seconds = median(register_with_trimesh(path, directory / "peer") for path in paths)
        peer_scores = score_registrations(directory, directory / "peer")
        print(f"trimesh      {peer_seconds:.2f} s  {peer_scores}")
    print(f"{peer_seconds / seconds:.1f}x as fast")


if __name__ == "__main__":
    main()

"""Runs in MeshMonk's own interpreter, so it imports nothing from this project.

Usage: python -P meshmonk_worker.py INPUT.npz OUTPUT.npz
"""

import sys
import time

import meshmonk  # type: ignore[import-not-found]
import numpy as np
import trimesh


def main() -> None:
    input_path, output_path = sys.argv[1:]
    with np.load(input_path) as arrays:
        template, scan = (
            trimesh.Trimesh(arrays[f"{name}_vertices"], arrays[f"{name}_triangles"], process=False)
            for name in ("template", "scan")
        )
    start_time = time.perf_counter()
    result = meshmonk.pyramid_register(template, scan, rigid_params={"use_scaling": True})
    seconds = time.perf_counter() - start_time
    np.savez(output_path, vertices=result.aligned_vertices, seconds=seconds)


if __name__ == "__main__":
    main()

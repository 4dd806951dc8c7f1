"""CPU time to bind a large textured scan to its registration, and to deform it."""

import time

from app.jobs.heads import MAX_LIGHT_VERTEX_COUNT
from benchmarks.interaction import create_large_scan
from core.inference.heads.scan_rig import bind_scan
from core.models.bundle import load_for
from core.registration.register import register
from core.tasks.translate import Expressions

FRAME_COUNT = 20


def main() -> None:
    scan = create_large_scan()
    registration = register(scan)
    face_vertices = Expressions(load_for("expression"), registration.vertices).mix({"surprise": 1})
    print("| Rig | Skin vertices | Binding, s | Frame, ms |\n|---|---|---|---|")
    for name, max_vertex_count in {"Full": None, "Light": MAX_LIGHT_VERTEX_COUNT}.items():
        start_time = time.process_time()
        rig = bind_scan(scan, registration, max_vertex_count)
        binding_seconds = time.process_time() - start_time
        start_time = time.process_time()
        for _ in range(FRAME_COUNT):
            rig.deform(face_vertices)
        frame_ms = 1000 * (time.process_time() - start_time) / FRAME_COUNT
        vertex_count = len(rig.parts["skin"].vertices)
        print(f"| {name} | {vertex_count:,} | {binding_seconds:.1f} | {frame_ms:.1f} |")


if __name__ == "__main__":
    main()

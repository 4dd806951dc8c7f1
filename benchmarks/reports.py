"""The time to create and serialize the report on a simulated scan, in a warm process."""

from functools import partial
from statistics import median
from timeit import repeat

from core.morphometrics.anthropometry.measure_face import measure_face
from core.morphometrics.reports.scan import create_scan_report
from core.registration.register import register
from core.reporting.report_writer import REPORT_SUFFIXES, serialize_report
from core.synthetic.sample_scan import create_sample_scan

SCAN_COUNT = 5


def main() -> None:
    seconds: dict[str, list[float]] = {"content": [], **{suffix: [] for suffix in REPORT_SUFFIXES}}
    # Each scan is serialized once, because Typst caches the layout of repeated content.
    for seed in range(SCAN_COUNT):
        scan = create_sample_scan(seed)
        registration = register(scan)
        create = partial(create_scan_report, "scan", registration, measure_face(registration), scan)
        report = create()
        seconds["content"] += repeat(create, repeat=1, number=1)
        for suffix in REPORT_SUFFIXES:
            seconds[suffix] += repeat(partial(serialize_report, report, suffix), repeat=1, number=1)
    for step, values in seconds.items():
        print(f"{step}: {median(values):.2f} s")


if __name__ == "__main__":
    main()

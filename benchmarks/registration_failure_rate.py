"""How often registration fails, and how often a wrong registration has the status `ok`."""

from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.registration_scores import register_scans, score_registrations
from benchmarks.simulated_scans import QUALITIES, create_scan_parser, write_posed_scans


def main() -> None:
    args = create_scan_parser(__doc__, subject_count=34, seed=75).parse_args()
    for quality in QUALITIES:
        with TemporaryDirectory() as temporary_directory:
            directory = Path(temporary_directory)
            scan_paths = write_posed_scans(args, directory, quality)
            reports = register_scans(scan_paths, directory / "studio")
            status_counts = Counter(report["status"] for report in reports)
            scores = score_registrations(directory, directory / "studio")
            print(quality, scores, dict(status_counts), flush=True)


if __name__ == "__main__":
    main()

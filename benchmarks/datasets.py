"""Datasets for `training_accuracy`. Each is built on first use and cached in `args.work`."""

import os
import shutil
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import igl
import numpy as np
from scipy import sparse

from benchmarks.shared_tools import run_shared_tool
from benchmarks.simulated_scans import LABELS, write_scans
from core.datasets.dataset import Dataset, Entry, update_manifest
from core.mesh.mesh import Triangles
from core.models.sparse_product import build_interpolation_matrix
from core.progress import finish
from core.tasks.prepare import PrepareOptions, prepare_dataset

LARGE_VERTEX_COUNT = 54_000
BOTH_QUALITIES = ("hi", "lo")


def _write_base_scans(args: Namespace, directory: Path) -> None:
    write_scans(args.ict, directory, subject_count=300, seed=41, qualities=BOTH_QUALITIES)


def get_scanned_dataset(args: Namespace) -> Path:
    """Return a dataset of 300 subjects, with three labels in two qualities."""
    directory = args.work / "scanned"
    if not directory.exists():
        scan_set = args.work / "scanned-raw"
        _write_base_scans(args, scan_set)
        finish(prepare_dataset(scan_set / "scans", directory, PrepareOptions()))
    return directory


def get_paired_dataset(args: Namespace) -> Path:
    """Return the scanned dataset's subjects, and 780 more with one `lo`/`hi` pair each."""
    directory = args.work / "pairs"
    if not directory.exists():
        scan_set = args.work / "pairs-raw"
        _write_base_scans(args, scan_set)
        for seed, label in enumerate(LABELS * 2, 42):
            write_scans(args.ict, scan_set, 130, seed, labels=[label], qualities=BOTH_QUALITIES)
        finish(prepare_dataset(scan_set / "scans", directory, PrepareOptions()))
    return directory


def get_small_dataset(args: Namespace) -> Path:
    """Return a dataset of 40 subjects, with one neutral scan each."""
    directory = args.work / "small"
    if not directory.exists():
        scan_set = args.work / "small-raw"
        write_scans(args.ict, scan_set, subject_count=40, seed=51, labels=["neutral"])
        finish(prepare_dataset(scan_set / "scans", directory, PrepareOptions()))
    return directory


def get_curved_dataset(args: Namespace) -> Path:
    """Return 2,000 subjects on a nonlinear manifold, neutral and happy. Needs `args.shared`."""
    directory = args.work / "curved"
    if not directory.exists():
        mesh_directory = args.work / "curved-raw"
        options = ("--subjects", 2000, "--seed", 1, "--labels", "neutral,happiness")
        run_shared_tool(args.shared, "make_faces", mesh_directory, *options)
        finish(prepare_dataset(mesh_directory, directory, PrepareOptions(registered=True)))
    return directory


def get_subset(
    source_directory: Path, output_directory: Path, select_entries: Callable[[Dataset], list[Entry]]
) -> Path:
    """Return a hard-linked copy of a dataset that lists only the selected entries."""
    if not output_directory.exists():
        ignore = shutil.ignore_patterns(".lock")
        shutil.copytree(source_directory, output_directory, copy_function=os.link, ignore=ignore)
        update_manifest(
            output_directory, lambda dataset: replace(dataset, entries=select_entries(dataset))
        )
    return output_directory


def build_upsampling(triangles: Triangles, vertex_count: int) -> tuple[sparse.csr_array, Triangles]:
    """Return a (LARGE_VERTEX_COUNT, vertex_count) interpolation matrix and the new triangles.

    Every edge is split at its midpoint, and then some triangles at their centroid.
    """
    to_midpoints, triangles = igl.upsample_matrix(triangles, vertex_count)
    subdivided_count = to_midpoints.shape[0]
    split_count = LARGE_VERTEX_COUNT - subdivided_count
    split_indices = np.arange(split_count) * (len(triangles) // split_count)
    corners = triangles[split_indices]
    to_centroids = build_interpolation_matrix(
        corners, np.full((split_count, 3), 1 / 3), subdivided_count
    )
    centroid_indices = np.arange(subdivided_count, LARGE_VERTEX_COUNT)
    fans = [
        np.column_stack([corners[:, corner], corners[:, (corner + 1) % 3], centroid_indices])
        for corner in range(3)
    ]
    matrix = sparse.vstack([to_midpoints, to_centroids @ to_midpoints])
    return matrix, np.concatenate([np.delete(triangles, split_indices, axis=0), *fans])

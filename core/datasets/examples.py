"""The training examples of each task: a source shape, a target shape and a target label."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from core.datasets.aligned_faces import AlignedShapes, subsample_indices
from core.datasets.dataset import CANDID_LABEL, Dataset, Entry
from core.errors import StudioError
from core.mesh.mesh import Array, Points, Scalars

TASKS = ("represent", "enhance", "expression")
TASK_REQUIREMENTS = {
    "represent": "at least 2 registered scans",
    "enhance": "at least 2 low-quality scans with a high-quality one of the same subject and label",
    "expression": "subjects who were scanned with more than one label",
}
MAX_LABEL_COUNT = 64

ExamplePair = tuple[Entry, Entry, str | None]
"""`(source, target, target label)`. The label is None if the expression is to stay unchanged."""


@dataclass(frozen=True, eq=False)
class Examples:
    shapes: AlignedShapes
    sources: Array
    """(N,) indices into `shapes`."""
    targets: Array
    """(N,) indices into `shapes`."""
    labels: Array
    """(N, L) one-hot float32. A row of zeros requests no change of expression."""

    @staticmethod
    def from_pairs(
        dataset: Dataset,
        pairs: Sequence[ExamplePair],
        labels: Sequence[str],
        mean: Points,
        vertex_weights: Scalars | None = None,
    ) -> "Examples":
        entries = {entry.key: entry for pair in pairs for entry in pair[:2]}
        index_by_key = {key: index for index, key in enumerate(entries)}
        one_hot = [[target_label == label for label in labels] for *_, target_label in pairs]
        return Examples(
            AlignedShapes(dataset, list(entries.values()), mean, vertex_weights=vertex_weights),
            np.array([index_by_key[source.key] for source, _, _ in pairs]),
            np.array([index_by_key[target.key] for _, target, _ in pairs]),
            np.array(one_hot, np.float32),
        )

    def __len__(self) -> int:
        return len(self.sources)

    def select_indices(self, indices: Array) -> "Examples":
        return Examples(
            self.shapes, self.sources[indices], self.targets[indices], self.labels[indices]
        )

    def limit_count(self, max_count: int) -> "Examples":
        """Return a deterministic sample of at most `max_count` examples."""
        return self.select_indices(subsample_indices(len(self), max_count))

    def add_mirror_images(self) -> "Examples":
        """Return these examples followed by their mirror images, if the template is symmetric."""
        shapes = self.shapes
        if shapes.dataset.template.mirror_indices is None:
            return self
        augmented_shapes = AlignedShapes(
            shapes.dataset,
            shapes.entries,
            shapes.mean,
            mirrored=True,
            vertex_weights=shapes.vertex_weights,
        )
        return Examples(
            augmented_shapes,
            np.append(self.sources, self.sources + len(shapes)),
            np.append(self.targets, self.targets + len(shapes)),
            np.concatenate([self.labels] * 2),
        )

    def get_autoencoder_examples(self) -> "Examples":
        """Return each distinct target as its own source, with a label if any example has one."""
        labeled_first = np.argsort(-self.labels.sum(axis=1), kind="stable")
        _, first_indices = np.unique(self.targets[labeled_first], return_index=True)
        distinct = self.select_indices(labeled_first[first_indices])
        return replace(distinct, sources=distinct.targets)


def select_best_quality_entries(dataset: Dataset, split_name: str) -> list[Entry]:
    """Return the `hi` entries of `split_name`, or the `lo` ones if `train` has no `hi` entry."""
    quality = (
        "hi" if any(entry.quality == "hi" for entry in dataset.get_split_entries("train")) else "lo"
    )
    return [entry for entry in dataset.get_split_entries(split_name) if entry.quality == quality]


def _group_by_subject(entries: list[Entry]) -> list[dict[str, list[Entry]]]:
    """Return one mapping per subject, from label to entries."""
    groups: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        groups[entry.subject][entry.label].append(entry)
    return list(groups.values())


def get_task_labels(dataset: Dataset, task: str) -> list[str]:
    """Return the target labels of `task`: those of training subjects with at least two labels."""
    if task != "expression":
        return []
    groups = [
        group
        for group in _group_by_subject(select_best_quality_entries(dataset, "train"))
        if len(group) > 1
    ]
    labels = list(
        dict.fromkeys(label for group in groups for label in group if label != CANDID_LABEL)
    )
    if len(labels) > MAX_LABEL_COUNT:
        raise StudioError(
            f"{dataset.directory} has {len(labels)} labels; expected at most {MAX_LABEL_COUNT}."
        )
    return labels


def get_task_pairs(
    dataset: Dataset, split_name: str, task: str, labels: Sequence[str]
) -> list[ExamplePair]:
    """Return all pairs of `task` in `split_name`.

    For `expression`, each entry is paired with itself, and with each of its subject's `labels`.
    """
    if task == "enhance":
        return [
            (low, high, None)
            for low, high in dataset.get_quality_pairs()
            if dataset.split[low.subject] == split_name
        ]
    if task == "represent":
        return [(entry, entry, None) for entry in select_best_quality_entries(dataset, split_name)]
    if not labels:
        return []
    pairs: list[ExamplePair] = []
    for entries_by_label in _group_by_subject(select_best_quality_entries(dataset, split_name)):
        for index, source in enumerate(chain.from_iterable(entries_by_label.values())):
            pairs.append((source, source, None))
            for label in labels:
                if label == source.label:
                    pairs.append((source, source, label))
                elif candidates := entries_by_label.get(label):
                    pairs.append((source, candidates[index % len(candidates)], label))
    return pairs


def get_evaluation_pairs(
    dataset: Dataset, split_name: str, task: str, labels: Sequence[str]
) -> list[ExamplePair]:
    """Return the pairs of `split_name`, except expression pairs whose target is their source."""
    pairs = get_task_pairs(dataset, split_name, task, labels)
    return [pair for pair in pairs if task != "expression" or pair[0] is not pair[1]]


def get_training_pairs(dataset: Dataset, task: str, labels: Sequence[str]) -> list[ExamplePair]:
    """Return the pairs of the `train` split. Raises StudioError if there are fewer than 2."""
    pairs = get_task_pairs(dataset, "train", task, labels)
    if len(pairs) < 2:
        raise StudioError(
            f"The task {task} needs {TASK_REQUIREMENTS[task]}; the training split of "
            f"{dataset.directory} has {len(pairs)}."
        )
    return pairs

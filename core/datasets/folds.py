"""Divide a dataset's subjects into cross-validation folds."""

from collections.abc import Collection, Iterable, Sequence

from core.datasets.split import VALIDATION_FRACTION, compute_digest
from core.errors import StudioError

MIN_TRAINING_PERSON_COUNT = 2


def create_fold_splits(
    subjects: Iterable[str],
    scorable_subjects: Collection[str],
    groups: Iterable[Sequence[str]],
    fold_count: int,
) -> list[dict[str, str]]:
    """Return one split per fold, such that each of `subjects` is in exactly one test split.

    `scorable_subjects`, who have pairs for the task, are spread evenly. Each of `groups` lists one
    person's subjects, who share their split in every fold.
    """
    group_by_subject = {subject: tuple(group) for group in groups for subject in group}
    people = {group_by_subject.get(subject, (subject,)) for subject in subjects}
    scorable_people = {person for person in people if not set(person).isdisjoint(scorable_subjects)}
    if not 2 <= fold_count <= len(scorable_people):
        raise StudioError(
            f"The fold count is {fold_count}; expected at least 2, and at most the number of "
            f"people with faces for this task, which is {len(scorable_people)}."
        )
    ordered_people = sorted(
        people, key=lambda person: (person not in scorable_people, compute_digest(person[0]))
    )
    splits = []
    for fold_index in range(fold_count):
        split_names = dict.fromkeys(ordered_people, "train")
        split_names |= dict.fromkeys(ordered_people[fold_index::fold_count], "test")
        candidates = [
            person
            for person in ordered_people
            if split_names[person] == "train" and person in scorable_people
        ]
        # Each fold draws other validation subjects.
        candidates.sort(key=lambda person: compute_digest(f"{fold_index} {person[0]}"))
        if len(candidates) > MIN_TRAINING_PERSON_COUNT:
            validation_count = max(round(VALIDATION_FRACTION * len(candidates)), 1)
            split_names |= dict.fromkeys(candidates[:validation_count], "validation")
        splits.append({subject: name for person, name in split_names.items() for subject in person})
    return splits

from collections import Counter
from dataclasses import replace

import pytest

from core.datasets.dataset import Entry, update_manifest
from core.datasets.folds import create_fold_splits
from core.datasets.label_synonyms import match_label
from core.datasets.split import SPLIT_FRACTIONS, parse_split
from core.errors import StudioError
from core.progress import finish
from core.tasks.synth import synthesize_dataset


def test_default_split_equals_85_to_15():
    assert parse_split("85/15") == SPLIT_FRACTIONS


@pytest.mark.parametrize("text", ["", "70", "70/20", "0/100", "-10/110", "a/b", "25/25/25/25"])
def test_invalid_split_is_rejected(text):
    with pytest.raises(StudioError, match="TRAIN/TEST"):
        parse_split(text)


def test_chosen_split_applies_to_later_subjects_too(tmp_path):
    dataset = finish(synthesize_dataset(tmp_path / "data", 10, ["neutral"], split="50/10/40"))
    assert Counter(dataset.split.values()) == {"train": 5, "validation": 1, "test": 4}
    new_entries = [Entry(str(index), key=str(index)) for index in range(10)]
    extended = update_manifest(
        dataset.directory, lambda stored: replace(stored, entries=stored.entries + new_entries)
    )
    assert Counter(extended.split.values()) == {"train": 10, "validation": 2, "test": 8}


def test_folds_test_each_subject_once_and_keep_one_person_together():
    subjects = [str(index) for index in range(20)]
    scorable_subjects = set(subjects[:9])
    splits = create_fold_splits(subjects, scorable_subjects, [["0", "1", "15"]], 7)
    for subject in subjects:
        assert [split[subject] for split in splits].count("test") == 1
    for split in splits:
        assert split["0"] == split["1"] == split["15"]
        assert {split[subject] for subject in scorable_subjects} == set(SPLIT_FRACTIONS)
    with pytest.raises(StudioError, match="which is 8"):
        create_fold_splits(subjects, scorable_subjects, [["0", "1"]], 9)


def test_exact_label_takes_precedence_over_synonym():
    assert match_label("Smile", ["neutral", "happiness"]) == "happiness"
    assert match_label("happiness", ["neutral", "happy"]) == "happy"
    assert match_label("smile", ["happiness", "smile"]) == "smile"
    assert match_label("pout", ["neutral", "happiness"]) is None

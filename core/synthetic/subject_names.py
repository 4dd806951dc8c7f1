"""The ids of synthetic subjects."""


def format_subject_name(seed: int, index: int) -> str:
    return f"s{seed}-{index:04d}"

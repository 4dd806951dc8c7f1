import resources


def measure_file_sizes_mb(directory):
    """Return the total size of the files in `directory`, excluding subdirectories."""
    return sum(path.stat().st_size for path in directory.iterdir() if path.is_file()) / 1e6


def test_assets_are_within_size_limits():
    model_directories = (resources.RESOURCE_DIRECTORY / "models").iterdir()
    model_sizes_mb = list(map(measure_file_sizes_mb, model_directories))
    assert 0 < max(model_sizes_mb) < 6
    assert measure_file_sizes_mb(resources.RESOURCE_DIRECTORY) + sum(model_sizes_mb) < 45

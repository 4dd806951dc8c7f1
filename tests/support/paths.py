from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).parents[2]
STORED_DIRECTORY = PROJECT_DIRECTORY / "tests/stored"

"""Built-in assets. `CREDITS.md` lists their sources; `recipes` rebuilds them."""

from pathlib import Path

RESOURCE_DIRECTORY = Path(__file__).parent

"""Name filters for file dialogs."""

from core.io.delimited_text import TABLE_SUFFIXES

TABLE_FILTER = f"Tables ({' '.join(f'*{suffix}' for suffix in TABLE_SUFFIXES)})"

"""The Edit workspace, with one module per tool."""

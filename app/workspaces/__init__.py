"""The window's workspaces: each pairs a view with its controls."""

"""Heads that follow a face on the template: a scan's own surface, or a generated whole head."""

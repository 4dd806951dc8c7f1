"""From a raw scan to the template's topology."""

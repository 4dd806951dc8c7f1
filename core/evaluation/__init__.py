"""Error metrics, reference baselines and reports for comparing methods."""

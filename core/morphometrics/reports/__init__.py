"""The content of the reports on a scan, a comparison and a group."""

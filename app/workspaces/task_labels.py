"""The display text of each model task, for the Train and Evaluate panels."""

TASK_LABELS = {
    "represent": "Represent and draw faces",
    "enhance": "Clean up cheap scans",
    "expression": "Change expressions",
}

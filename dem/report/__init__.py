"""From a result to figures, `report.html` and TensorBoard."""

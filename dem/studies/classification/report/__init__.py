"""The reports of a classification and of a regression."""

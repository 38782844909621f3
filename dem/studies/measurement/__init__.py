"""The field's routine measurements: a table with a row for each image, and a test of each column."""

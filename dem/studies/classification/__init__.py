"""Classification and regression: which features tell the labels apart, and a model for new samples."""

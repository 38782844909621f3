"""The classifiers and regressors that take a table of features, in scikit-learn's manner."""

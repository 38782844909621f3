"""Independent versions of our kernels, for the tests and the benchmark."""

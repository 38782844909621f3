"""Experimental designs, the test of whether labels differ, intervals and power."""

"""What every run stands on: errors, settings, threads, progress, the cache and the run folder."""

"""From a command line to a study, through Hydra."""

"""The Hydra configuration, shipped as `dem.conf`."""

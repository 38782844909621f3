"""The configs of the commands. Those of the `study` group are derived in dem/config/defaults.py."""

"""Statistics on the units of the experiment."""

"""The LightningModules: two that learn classes, and one that applies fixed networks."""

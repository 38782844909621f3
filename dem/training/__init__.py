"""Running networks with Lightning's Trainer, on any device and with their results cached."""

"""One module for each kind of study, wiring the layers below."""

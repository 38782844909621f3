"""The files of a fitted model, which hold no code and open in every later release."""

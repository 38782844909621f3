"""A reader for each kind of image file. `dem.io.reader` chooses among them."""

"""A reader for each kind of image file. `dem.data.reader` chooses among them."""

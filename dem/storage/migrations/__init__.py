"""Models of earlier formats, as this release holds them. They predict as they did."""

"""Users' files, read into one shape."""

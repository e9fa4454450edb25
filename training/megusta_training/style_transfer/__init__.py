"""Neural style transfer: `megusta stylize` and `megusta learn-styles`."""

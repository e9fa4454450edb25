"""Pictures made by optimising pixels against a CNN's layers: `megusta stylize` and `megusta inspect`."""

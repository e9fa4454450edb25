"""Everything that answers a request, and the data that it stands on."""

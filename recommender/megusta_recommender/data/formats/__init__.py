"""Reads a table in any form by the columns of a schema. Start at `read.read_table`."""

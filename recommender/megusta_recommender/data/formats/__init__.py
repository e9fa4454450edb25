"""Any table that people keep, read by the columns that are wanted of it. Start at `read.read_table`."""

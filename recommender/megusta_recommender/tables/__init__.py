"""The memory-mapped tables of a version, which its workers share."""

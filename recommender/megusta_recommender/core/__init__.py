"""What every stage stands on: queries, the catalogue, the training interactions, and compiled kernels."""

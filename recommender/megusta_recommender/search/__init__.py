"""Indexes what is written about restaurants, and scores it against a query by its words and its meaning."""

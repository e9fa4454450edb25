"""Requests and replies, which HTTP and Python share."""

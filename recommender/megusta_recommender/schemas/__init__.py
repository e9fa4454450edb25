"""Defines the requests and replies that HTTP and Python share."""

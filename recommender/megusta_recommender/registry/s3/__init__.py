"""Keeps HOME in S3-compatible storage. Only `registry.locations` imports this, and only for an s3:// URL."""

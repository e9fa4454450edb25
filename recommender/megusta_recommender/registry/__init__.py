"""Keeps HOME: its versions and photos, their rewriting and migration, and its backups."""

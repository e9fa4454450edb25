"""The live store: what has changed since DATA was exported."""

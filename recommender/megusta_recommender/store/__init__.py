"""The live store holds what has changed since DATA was exported."""

"""The terminal transport."""

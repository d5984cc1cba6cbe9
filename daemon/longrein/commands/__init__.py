"""Chat commands, written on the same protocol as plugins."""

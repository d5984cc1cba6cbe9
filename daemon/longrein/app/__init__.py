"""Builds the parts and runs them in one task group."""

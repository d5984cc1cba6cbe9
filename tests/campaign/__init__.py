"""Seeded faults against the real client and daemon, and the promises that must survive them."""

"""Checks that need real systemd. `tests/run guest` runs them."""

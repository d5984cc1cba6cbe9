"""One sans-IO codec per agent protocol."""

"""The TOML file as typed values, and edits that keep its comments."""

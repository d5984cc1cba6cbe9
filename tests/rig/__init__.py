"""Stand-ins for the two far ends, so that everything between them can be real."""

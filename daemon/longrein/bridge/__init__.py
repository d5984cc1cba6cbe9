"""From inbox to turn to answer."""

"""Entry-point discovery and lazy loading."""

"""All that a plugin may import: `longrein.api` and the modules directly in it."""

VERSION = 1

"""What a command is given: each of the `api` protocols, carried out by the bridge."""

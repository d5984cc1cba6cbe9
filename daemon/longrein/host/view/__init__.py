"""The private git folder that runs get in place of the real one. `host.views` is the way in."""

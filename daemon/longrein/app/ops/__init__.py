"""What the command line can ask of a running daemon: a module for each `op`.

Each has `async def serve(bridge, client, request)`, and owns the connection until it returns.
"""

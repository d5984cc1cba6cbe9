"""Benchmarks. Each module has `async def measure(bench)`; `tests/run bench [NAME...]` runs them."""

"""Finds out which run holds the worker's memory, and tells the server before a kill can.

The worker keeps a `ledger`, and posts it on a `board` in shared memory. A `reporter` reads the board and adds what has
happened since. It runs in a small process of its own, the `watcher`, because one call such as `json.loads` can hold
the GIL from its first byte until the kill. That process imports only board, kernel, reporter, sites and watcher, so
those import nothing that takes memory, not even `typing`.
"""

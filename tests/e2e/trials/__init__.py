"""Trials of the store. The tests run them small, and tests/durability at full size. Each fails an
assertion if a promise is broken, and otherwise returns what it measured."""

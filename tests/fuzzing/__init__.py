"""A seeded fuzzer for all that vyre parses, and both sides of each limit. See docs/limits.md."""

"""Compiled programs, and the files that hold them. See docs/guides/artifacts.md."""

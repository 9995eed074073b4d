"""Compiled programs, and the files that hold them. See docs/artifacts.md."""

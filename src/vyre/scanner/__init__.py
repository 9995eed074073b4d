"""Searching bytes for many literals and regular expressions at once."""

"""Equality saturation beside egglog."""

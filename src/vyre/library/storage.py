"""The disk cache, and the format of saved files."""

from vyre.runtime import cache, container

__all__ = ["cache", "container"]

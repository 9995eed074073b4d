"""Turn windows, where a match may start, into exactly the matches that RE2 would find."""

from vyre.scanner.exact.carry import Carry
from vyre.scanner.exact.matcher import Matcher

__all__ = ["Carry", "Matcher"]

"""Turn windows, where a match may start, into exactly the matches that RE2 would find."""

from vyre.scanner.exact.carry import Carry
from vyre.scanner.exact.matcher import Matcher
from vyre.scanner.exact.tables import MAX_TOTAL_SIZE

__all__ = ["MAX_TOTAL_SIZE", "Carry", "Matcher"]

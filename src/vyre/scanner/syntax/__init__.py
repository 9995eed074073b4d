"""RE2's syntax: from the text of a pattern to its tree."""

from vyre.scanner.syntax.parser import literal_tree, parse, plain_literal

__all__ = ["literal_tree", "parse", "plain_literal"]

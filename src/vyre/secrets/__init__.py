"""Find secrets with a gitleaks rule file. See docs/guides/secrets.md."""

from vyre.secrets.documents import Document
from vyre.secrets.findings import Finding
from vyre.secrets.git import history
from vyre.secrets.rules import Rules

__all__ = ["Document", "Finding", "Rules", "history"]

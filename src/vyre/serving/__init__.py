"""A server of many small, different jobs. docs/guides/serving.md describes it."""

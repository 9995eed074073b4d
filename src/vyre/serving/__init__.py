"""A server of many small, different jobs. docs/serving.md describes it."""

"""Parts of the compiler that run on vyre's own library. See docs/optimiser.md."""

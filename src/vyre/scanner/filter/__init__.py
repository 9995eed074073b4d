"""The quick half of a scan: it finds literals, and the places where other patterns may start."""

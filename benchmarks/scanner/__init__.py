"""vy.Scanner beside Hyperscan, ahocorasick_rs and ripgrep."""

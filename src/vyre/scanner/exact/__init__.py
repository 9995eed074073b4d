"""Turn windows, where a match may start, into exactly the matches that RE2 would find."""

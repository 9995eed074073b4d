"""examples/near_duplicates.py beside datasketch."""

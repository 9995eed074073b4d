"""`python -m benchmarks gpu`. Start reading at command.py."""

"""A seeded fuzzer for all that vyre parses, and each limit of docs/reference/limits.md.

`make fuzz` gives each target 5,000 inputs, and `make fuzz ARGS="artifact --first 1234 --count 1"`
repeats one. Each must give a result or a short, printable `vy.Error`, within 30 s of CPU time and 2
GiB, and must write nothing outside its arrays. A child process runs them, so a crash is reported
with its seed too. A valid program that loops for ever or asks for large arrays is only counted.

The limits are tried in 8 GiB. The most vertices, edges and rows of an iteration do not fit that,
and the most steps and the longest match with groups take too long, so smaller sizes stand for
those. `make test` runs the cheap limits and the first seeds.
"""

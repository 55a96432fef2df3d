"""Time peerage beside its peers: `python -m benchmarks --help`."""

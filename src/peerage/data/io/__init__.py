"""Reading files and frames as tables of raw cells, and writing results."""

"""`python -m lathe.layers MODEL` writes the suite of a model, for `lathe bench` and `lathe tune`."""

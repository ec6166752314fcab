"""One module for each data set: how its files are read, and its recipe for an experiment."""

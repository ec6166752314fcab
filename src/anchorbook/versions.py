"""The two numbers to raise when a change to the library is meant to change the book's results."""

# Of every stored table that uses the default search, its generalist or contributions.
# `make refresh` then computes those again.
SEARCH = 10
# Of the sites' models in the cache. Raise it when a data set's recipe or their training changes.
MODELS = 5

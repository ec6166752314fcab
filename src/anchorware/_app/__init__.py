"""The command `anchorware`: from a user's files to a decision, and the reports on it.

It is a client of the library. It reaches markets and predictors through their public calls alone.
This file imports nothing, so that `--help` need not wait for the library to load.
"""

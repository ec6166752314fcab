"""`python -m anchorware`, for where the command is not on the path."""

from ._app.command import main

if __name__ == "__main__":
    main()

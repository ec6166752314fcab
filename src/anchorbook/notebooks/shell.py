"""A scratch folder in which a chapter runs the command, as a reader would in a terminal."""

import shlex
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path


class Shell:
    """Call it with a command line. Its folder, `home`, lasts as long as it does."""

    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        self.home = Path(self._scratch.name)

    def __call__(self, line: str, at: str = ".", quiet: bool = False) -> None:
        """Run one command as a process of its own, in the folder `at`, and print what it says."""
        words = [sys.executable, "-m", *shlex.split(line)]
        done = subprocess.run(words, cwd=self.home / at, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        # A progress bar rewrites its line, and is of no use on a page.
        lines = [text for text in done.stderr.split("\n") if text.startswith("Note: ")]
        for text in [] if quiet else lines + done.stdout.splitlines():
            print(textwrap.fill(text, 88, subsequent_indent="  "))

import shlex
import sys
from types import SimpleNamespace

import pytest
from commands import ODD, WANTED, new_sites
from toys import site_table

from anchorware._app.command import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """`anchorware`, called in a folder that has table.csv, new.csv and next.csv."""
    monkeypatch.chdir(tmp_path)
    site_table(400, 0).to_csv("table.csv", index=False)
    new_sites(60, 1, ["high", ODD]).to_csv("new.csv", index=False)
    WANTED.drop(columns="y").to_csv("next.csv", index=False)

    def call(line, status=0):
        monkeypatch.setattr(sys, "argv", ["anchorware", *shlex.split(line)])
        try:
            main()
            code = 0
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        assert code == status, err
        return SimpleNamespace(out=out, err=err)

    return call

"""The chapter's papermill command, on files as a user might have them."""

import html.parser
import re
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
from toys import shop_table

import anchorware as aw

HIGH, LOW, STORE = "=1+1", "<b>$low$</b>", "<script>alert(1)</script>"


def papermill(root, folder, *extra):
    command = re.search(
        r"papermill (chapters/your_data.*?)\n# ```",
        (root / "chapters" / "your_data.py").read_text(),
        re.S,
    )[1]
    notebook, *arguments = shlex.split(command.replace("\\\n#", ""))
    arguments = [sys.executable, "-m", "papermill", root / notebook, *arguments, *extra]
    arguments += ["-p", "jobs", "1"]  # workers would each spend seconds on importing torch
    return subprocess.run(arguments, cwd=folder, capture_output=True, text=True)


def test_messy_files_give_a_report_predictions_and_a_market(root, tmp_path):
    table = shop_table().rename(columns={"shop": "store"}).replace({"store": {"east": STORE}})
    table["sales"] = np.where(table["sales"] > 13, HIGH, LOW)
    site = table[table["store"] == STORE].drop(columns="store")[:200].reset_index(drop=True)
    table.loc[:2, "store"], table.loc[10:13, "sales"] = "kiosk", None
    german = table.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    (tmp_path / "sales.csv").write_bytes(f"Umsätze\n\n{german}".encode("cp1252"))
    labelled = site[:80].iloc[:, ::-1].replace({"colour": {"blue": "teal"}})
    labelled.rename(columns=str.upper).to_csv(
        tmp_path / "new_store.csv", index=False, encoding="utf-16"
    )
    wanted = site[80:].assign(id=[f"{i:04}" for i in range(120, 0, -1)])
    wanted.drop(columns="sales").to_csv(tmp_path / "next_month.csv", index=False)

    run = papermill(root, tmp_path)
    assert run.returncode == 0, run.stderr[-3000:]
    written = pd.read_csv(tmp_path / "output" / "predictions.csv", dtype=str)
    assert written["id"].tolist() == wanted["id"].tolist()
    assert set(written["predicted sales"]) == {f"'{HIGH}", LOW}
    assert (written["predicted sales"].str.lstrip("'") == wanted["sales"].to_numpy()).mean() > 0.85
    assert len(aw.Market.open(tmp_path / "output" / "market")) == 9

    tags, texts, parser = set(), [], html.parser.HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed((tmp_path / "output" / "report.html").read_text())
    assert "img" in tags and not tags & {"script", "b"}
    for part in ("labelled rows are in the table too", STORE, "'kiosk': 3", "Left out 4 of"):
        assert part in "".join(texts)

    again = papermill(
        root, tmp_path, "-r", "table", "", "-p", "market", "output/market", "-p", "output", "2"
    )
    assert again.returncode == 0, again.stderr[-3000:]
    first, second = (pd.read_csv(tmp_path / run / "predictions.csv") for run in ("output", "2"))
    pd.testing.assert_frame_equal(first, second)


def test_a_mistyped_parameter_stops_the_chapter(root, tmp_path):
    run = papermill(root, tmp_path, "-p", "ignor", "id")
    assert run.returncode and "has no parameter ['ignor']" in run.stderr

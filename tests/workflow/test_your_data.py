"""The README's papermill command, on files as a user might have them."""

import html.parser
import re
import shlex
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from toys import shop_table

import anchorware as aw
from anchorware._tables import write_table
from anchorware._workflow import Job

HIGH, LOW, STORE = "=1+1", "<b>$low$</b>", "<script>alert(1)</script>"


def papermill(root, folder, *extra):
    command = re.search(
        r"\.venv/bin/papermill (chapters/your_data.*?)\n```", (root / "README.md").read_text(), re.S
    )[1]
    notebook, *arguments = shlex.split(command.replace("\\\n", ""))
    arguments = [sys.executable, "-m", "papermill", root / notebook, *arguments, *extra]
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
    assert all(
        part in "".join(texts) for part in ("Verdict:", STORE, "'kiosk': 3", "Left out 4 of")
    )

    again = papermill(
        root, tmp_path, "-r", "table", "", "-p", "market", "output/market", "-p", "output", "2"
    )
    assert again.returncode == 0, again.stderr[-3000:]
    assert pd.read_csv(tmp_path / "2" / "predictions.csv", dtype=str).equals(written)


def test_a_mistyped_parameter_stops_the_chapter(root, tmp_path):
    run = papermill(root, tmp_path, "-p", "ignor", "id")
    assert run.returncode and "has no parameter ['ignor']" in run.stderr


def job(folder, **given):
    files = dict.fromkeys(["table", "labelled", "predict", "market", "read_options"], "")
    blank = files | dict.fromkeys(["target", "split", "ignore", "task"], "")
    return Job.of(**blank | given, output=folder, predictions_format="csv")


def test_missing_parameters_and_a_file_that_would_be_replaced_are_named(tmp_path):
    (path := tmp_path / "predictions.csv").write_text("a\n1\n")
    with pytest.raises(ValueError, match="needed too: target, labelled, split"):
        job(tmp_path, table=path)
    with pytest.raises(ValueError, match="would replace"):
        job(tmp_path, market="m", target="a", labelled=path)


def test_an_earlier_market_is_kept(tmp_path):
    (path := tmp_path / "t.csv").write_text("a\n1\n")
    for task in ("regression", "classification"):
        job(tmp_path, market="m", target="a", labelled=path).save(aw.Market([[1.0]], task))
    assert aw.Market.open(tmp_path / "market-before-1").task == "regression"


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = ["=SUM(A1)", "#N/A", "+1", "007"]
    write_table(pd.DataFrame({"=head": texts, "n": [-1, 2, 3, 4]}), tmp_path / "t.xlsx")
    first, second = openpyxl.load_workbook(tmp_path / "t.xlsx").active.columns
    assert [(cell.value, cell.data_type) for cell in first] == [(t, "s") for t in ["=head", *texts]]
    assert second[1].value == -1


def test_signed_numbers_need_no_apostrophe(tmp_path):
    write_table(pd.DataFrame({"a": ["-73.9", "-1+2"]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text("utf-8-sig").split() == ["a", "-73.9", "'-1+2"]


def test_a_stray_word_in_the_target_is_named_before_training(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("s,x,y\n" + "".join(f"a,1,{i}.5\n" for i in range(30)) + "a,1,pending\n")
    with pytest.raises(ValueError, match="numbers, but also 'pending'"):
        job(tmp_path, table=path, labelled=path, target="y", split="s").training_table([None] * 2)


def test_labels_of_digits_stay_text_for_a_market_of_text_classes(tmp_path):
    (path := tmp_path / "t.csv").write_text("x,y\n1,10\n2,20\n")
    market = aw.Market([[1.0], [2.0]], "classification")
    market.add(lambda X: np.full(len(X), "01"), [[1.0], [2.0]])
    _, y = job(tmp_path, market="m", target="y", labelled=path).labelled_rows(market)
    assert y.tolist() == ["10", "20"]

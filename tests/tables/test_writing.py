import openpyxl
import pandas as pd

from anchorware._tables import write_table


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = ["=SUM(A1)", "#N/A", "+1", "007"]
    write_table(pd.DataFrame({"=head": texts, "n": [-1, 2, 3, 4]}), tmp_path / "t.xlsx")
    first, second = openpyxl.load_workbook(tmp_path / "t.xlsx").active.columns
    assert [(cell.value, cell.data_type) for cell in first] == [(t, "s") for t in ["=head", *texts]]
    assert second[1].value == -1


def test_signed_numbers_need_no_apostrophe(tmp_path):
    write_table(pd.DataFrame({"a": ["-73.9", "-1+2"]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text("utf-8-sig").split() == ["a", "-73.9", "'-1+2"]

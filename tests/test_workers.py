from pathlib import Path

from anchorware._util import as_finished


def test_a_relative_path_leads_from_the_callers_folder_in_reused_workers(tmp_path, monkeypatch):
    for name in ["first", "second"]:
        (folder := tmp_path / name).mkdir()
        (folder / "site.txt").write_text(name)
        monkeypatch.chdir(folder)
        read = as_finished(Path.read_text, [(Path("site.txt"),)] * 4, n_jobs=2, scheduler=None)
        assert dict(read) == dict.fromkeys(range(4), name)

"""`embed=`. The tests of pretrained models are the only ones that need the model hub."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits
from toys import QUICK, plain_sites, rmse

import anchorware as aw
from anchorware._data import pretrained, revisions

TEXT_MODEL, IMAGE_MODEL = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"
pytestmark = pytest.mark.xdist_group("embedding")


def lengths(cells):
    return [[len(cell), cell.count("x")] for cell in cells]


def market_of(table, embed, task="regression"):
    return aw.Market.from_table(table, "y", "site", task, embed=embed, **QUICK)


@pytest.fixture(scope="module")
def table():
    table, counts = plain_sites(4), np.random.default_rng(0).integers(1, 15, 480)
    return table.assign(mark=["x" * count for count in counts], y=table["y"] + counts)


def test_a_function_embeds_and_must_be_given_again_after_saving(table, tmp_path):
    new, embed = table[table["site"] == 0].drop(columns="site"), {"Mark": lengths}
    market = market_of(table[table["site"] > 0], embed)
    found = market.search(new.drop(columns="y"))
    assert rmse(found.predict(new), new["y"]) < 0.8
    market.save(tmp_path / "market")
    found.predictor.save(tmp_path / "predictor")
    with pytest.raises(ValueError, match="'mark' was embedded by the function lengths"):
        aw.Market.open(tmp_path / "market").search(new)
    again = aw.Market.open(tmp_path / "market", embed=embed).search(new.drop(columns="y"))
    for other in again, aw.Predictor.load(tmp_path / "predictor", embed=embed):
        np.testing.assert_allclose(other.predict(new), found.predict(new))
    with pytest.raises(ValueError, match="gave 1 numbers for a cell of 'mark', but 2"):
        shorter = {"mark": lambda cells: np.ones((len(cells), 1))}
        aw.Predictor.load(tmp_path / "predictor", embed=shorter).predict(new)


@pytest.mark.parametrize(
    "embed, error, message",
    [
        ({"absent": lengths}, ValueError, "lacks the columns \\['absent'\\]"),
        ("mark", TypeError, "embed must be a dict"),
        ({"mark": 3}, TypeError, "a model's name, a folder or a function"),
        ({"mark": lambda cells: [1.0]}, ValueError, "must return a row of numbers"),
        (
            {"mark": lambda cells: np.full((len(cells), 2), np.nan)},
            ValueError,
            "could read no cell",
        ),
    ],
)
def test_a_bad_embed_is_refused(table, embed, error, message):
    with pytest.raises(error, match=message):
        market_of(table, embed)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Skips where the hub cannot be reached. The cache of vectors starts empty."""
    try:
        revisions.revision_of(TEXT_MODEL)
    except ValueError:
        pytest.skip("The model hub cannot be reached.")
    monkeypatch.setattr(pretrained, "user_cache_path", lambda *_, **__: tmp_path)


def test_a_pretrained_model_knows_words_that_no_site_used(hub, tmp_path, monkeypatch):
    good, bad = (
        ["great", "lovely", "excellent", "wonderful"],
        ["awful", "terrible", "horrible", "poor"],
    )
    things = ["shirt", "dress", "coat", "hat", "scarf", "skirt", "jacket", "belt"]
    rows = [(f"a {word} {thing}", word in good) for word in good + bad for thing in things]
    table = pd.DataFrame(rows, columns=["review", "y"]).assign(site=np.arange(64) % 2)
    market_of(table, {"review": TEXT_MODEL}, "classification").save(tmp_path / "market")
    saved = [path.read_bytes() for path in (tmp_path / "market").rglob("*") if path.is_file()]
    assert sum(map(len, saved)) < 1_000_000
    assert revisions.revision_of(TEXT_MODEL)[1].encode() in b"".join(saved)

    new = pd.DataFrame({"review": ["a fantastic sweater", "a dreadful sweater"]})
    found = aw.Market.open(tmp_path / "market").search(table[["review"]])
    assert found.predict(new).tolist() == [True, False]
    monkeypatch.setattr(
        "sentence_transformers.SentenceTransformer.encode", None
    )  # so only the cache can answer
    assert found.predict(new).tolist() == [True, False]


def test_images_from_a_folders_model_and_those_that_cannot_be_read(hub, tmp_path):
    from transformers import AutoImageProcessor, AutoModel

    folder, sizes = tmp_path / "model", ({"shortest_edge": 56}, {"height": 56, "width": 56})
    processor = AutoImageProcessor.from_pretrained(IMAGE_MODEL, size=sizes[0], crop_size=sizes[1])
    processor.save_pretrained(folder)
    AutoModel.from_pretrained(IMAGE_MODEL).save_pretrained(folder)
    digits = load_digits(n_class=2)
    paths = [str(tmp_path / f"{number}.png") for number in range(90)]
    for path, pixels in zip(paths, digits.images, strict=False):
        Image.fromarray((15 * pixels).astype(np.uint8)).save(path)
    table = pd.DataFrame({"photo": paths, "y": digits.target[:90], "site": np.arange(90) // 30})
    os.remove(paths[0])
    (tmp_path / "1.png").write_text("no image")
    with pytest.warns(UserWarning, match="'photo' could not be read in 2 of 60 rows"):
        market = market_of(table[:60], {"photo": folder}, "classification")
    new = table[60:]
    assert (market.search(new[["photo"]]).predict(new) == new["y"]).mean() > 0.9

    market.save(tmp_path / "market")
    moved = shutil.move(folder, tmp_path / "moved")
    with pytest.raises(ValueError, match="holds no model's weights"):
        pretrained.load_pretrained.cache_clear()
        aw.Market.open(tmp_path / "market").search(new[["photo"]])
    assert (
        aw.Market.open(tmp_path / "market", embed={"photo": moved}).search(new[["photo"]]).verdict
    )
    with pytest.raises(ValueError, match="is not the same"):
        aw.Market.open(tmp_path / "market", embed={"photo": IMAGE_MODEL})

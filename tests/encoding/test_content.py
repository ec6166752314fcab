"""Columns of many categories and of free text."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from toys import QUICK, assert_same_numbers, plain_sites, rmse

import anchorware as aw
from anchorbook.insides import catalogue_of
from anchorware._data import Weighting
from anchorware._data.content import hashed_tokens

FILLERS = [
    "the",
    "parcel",
    "came",
    "on",
    "monday",
    "and",
    "was",
    "brown",
    "with",
    "some",
    "tape",
    "around",
    "its",
    "edges",
]
EFFECTS = {"superb": 4.0, "fine": 1.0, "poor": -1.0, "broken": -4.0}


def market_of(table, task="regression", **options):
    return aw.Market.from_table(table, "y", "site", task, **QUICK | options)


def reviews(n_sites=5, n_rows=150):
    table, rng = plain_sites(n_sites, n_rows), np.random.default_rng(1)
    words = rng.choice(list(EFFECTS), len(table))
    texts = [" ".join(rng.permutation([word, *rng.choice(FILLERS, 5)])) for word in words]
    return table.assign(review=texts, y=table["y"] + pd.Series(words).map(EFFECTS))


def products(n_sites=5, n_rows=500):
    table, rng = plain_sites(n_sites, n_rows), np.random.default_rng(2)
    codes = rng.integers(100, size=len(table))
    return table.assign(
        product=[f"P{c}" for c in codes], y=table["y"] + rng.normal(0, 4, 100)[codes]
    )


def parts(table):
    new = table[table["site"] == 0]
    return table[table["site"] > 0], new.drop(columns=["site", "y"]), new["y"]


@pytest.fixture(scope="module", params=[reviews, products])
def case(request):
    known, X, y = parts(request.param())
    return market_of(known), known, X, y


def test_the_weights_are_scikit_learns_tf_idf():
    texts = reviews()["review"][:60]
    contents = {"review": hashed_tokens(texts)}
    ours = Weighting.of(contents)(contents, len(texts))

    def tokens(text):
        return [*TfidfVectorizer(ngram_range=(1, 2)).build_analyzer()(text), f"={text}"]

    theirs = TfidfVectorizer(analyzer=tokens, binary=True).fit_transform(texts)
    np.testing.assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-6)


def test_content_predicts_without_labels_and_kernel_space_stays_small(case):
    market, _, X, y = case
    assert rmse(market.search(X).predict(X), y) < 0.9
    assert market.encode(X).shape[1] == 14


def test_kernel_space_holds_nothing_of_the_labels(case):
    market, known, X, _ = case
    other = market_of(known.assign(y=known["y"].to_numpy()[::-1]), models_per_group=1, pooled=False)
    alone = market_of(known, models_per_group=1, pooled=False)
    assert_same_numbers(other.encode(X), alone.encode(X))


def test_a_saved_market_and_predictor_give_the_same_answers(case, tmp_path):
    market, _, X, y = case
    market.save(tmp_path / "market")
    found = market.search(X[:30], y[:30])
    found.predictor.save(tmp_path / "predictor")
    again = aw.Market.open(tmp_path / "market").search(X[:30], y[:30])
    for other in (
        again,
        aw.Predictor.load(tmp_path / "predictor"),
        pickle.loads(pickle.dumps(found)),
    ):
        np.testing.assert_allclose(other.predict_interval(X), found.predict_interval(X))


def test_labels_teach_a_word_or_a_product_that_the_market_never_saw(case):
    market, _, X, y = case
    name, is_special = X.columns[-1], np.arange(len(X)) % 5 == 0
    if name == "product":
        cells, effect = "novel", 12.0
        y = y.mask(is_special, 30 + 5 * X["price"] + X["depth"])
    else:
        cells, effect = X[name] + " novel", 2.5
    X, y = X.assign(**{name: X[name].mask(is_special, cells)}), y + effect * is_special
    errors = (market.search(X[:80], y[:80]).predict(X) - y)[80:]
    assert abs(errors[is_special[80:]].mean()) < effect / 2
    assert abs(errors[~is_special[80:]].mean()) < effect / 8


def test_a_user_may_lack_the_column_or_leave_it_empty(case):
    market, _, X, y = case
    name = X.columns[-1]
    with pytest.warns(UserWarning, match=f"lacks the columns \\['{name}'\\]"):
        assert rmse(market.search(X.drop(columns=name), y).predict(X), y) < 4.5
    found = market.search(X)
    with pytest.warns(UserWarning, match=f"'{name}' is empty"):
        assert rmse(found.predict(X.assign(**{name: None})), y) < 5
    with pytest.warns(UserWarning, match=f"'{name}' has values that the market does not know"):
        low, high = found.predict_interval(X.assign(**{name: "qqq"})).T
    assert ((low <= y) & (y <= high)).mean() > 0.85


def test_without_pooling_a_site_owes_nothing_to_the_words_or_labels_of_a_smaller_one():
    known, X, _ = parts(reviews(4)[:-10])
    is_last = known["site"] == 3
    changed = known.assign(review=known["review"].mask(is_last, known["review"] + " quite so"))
    changed["y"] = changed["y"].mask(is_last, -changed["y"])
    first, second = (market_of(table, pooled=False) for table in (known, changed))
    assert first.generalist is None
    models = [market.model("2/lightgbm-1") for market in (first, second)]
    assert_same_numbers(*(model.predict(X) for model in models))


def test_classes_and_scripts_without_spaces():
    rng, signs = np.random.default_rng(0), list("这个产品的包装是我们今天收到")
    y = rng.choice(["good", "bad", "late"], 600)
    marks = {"good": "好", "bad": "坏", "late": "晚"}
    texts = ["".join(rng.permutation([marks[label], *rng.choice(signs, 6)])) for label in y]
    known, X, y = parts(pd.DataFrame({"site": np.arange(600) % 5, "text": texts, "y": y}))
    assert (market_of(known, "classification").search(X).predict(X) == y).mean() > 0.95


@pytest.mark.parametrize("pattern", ["ORD-{:06}", "INV {:06}", "user{}@example.org"])
def test_identifiers_are_left_out_and_named(pattern):
    known, X, _ = parts(plain_sites(3))
    with pytest.warns(UserWarning, match="Left out the column 'key'"):
        market = market_of(known.assign(key=[pattern.format(at) for at in known.index]))
    assert market.encode(X).shape[1] == 2


@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_published_market_names_no_rare_value(dtype, tmp_path):
    table = reviews(4)
    table["review"] += [f" says Zebedee{at % 200}" for at in table.index]
    table["customer"] = [f"Zebedee{at % 150}" for at in table.index]
    table["note"] = ["call Zebedee" if at == 7 else ("paid", "due")[at % 2] for at in table.index]
    market = market_of(table.astype(dict.fromkeys(["review", "customer", "note"], dtype)))
    market.save(tmp_path)
    data = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    data += pickle.dumps(market)
    assert b"paid" in data and b"zebedee" not in data.lower()
    # The rare value keeps a coordinate of its own.
    assert len(np.unique(market.encode(table[["note"]]), axis=0)) == 3


def test_a_token_of_one_row_gets_no_weight():
    table = reviews(2)
    table.loc[7, "review"] += " zebedee"
    market = market_of(table)
    score = catalogue_of(market).generalist.model.content
    rare, common = (hashed_tokens(pd.Series([word])).indices for word in ("zebedee", "superb"))
    tokens = score.weighting.vocabularies["review"].tokens
    assert np.isin(common, tokens).any() and not np.isin(rare, tokens).any()


@pytest.mark.parametrize("with_rows", [True, False])
def test_users_own_text_models_are_added_found_and_saved(with_rows, tmp_path):
    known, X, y = parts(reviews())
    market = aw.Market(known[X.columns], "regression", spec_size=20)
    for site, rows in known.groupby("site"):
        columns = make_column_transformer((TfidfVectorizer(), "review"), remainder="passthrough")
        own_y = rows["y"] if site < 3 else 70 - rows["y"]
        model = make_pipeline(columns, Ridge(0.01)).fit(rows[X.columns], own_y)
        given = (
            {"X_train": rows[X.columns]} if with_rows else {"spec": market.specify(rows[X.columns])}
        )
        market.add(model, name=str(site), **given)
    market.recluster()
    market.save(tmp_path)
    opened = aw.Market.open(tmp_path)
    assert opened.generalist is None and opened.prior.source == "default"
    assert rmse(opened.search(X[:20], y[:20]).predict(X), y) < 1
    assert set(opened.search(X[:20], y[:20], "anchor", k=2).table["name"]) == {"1", "2"}


def test_the_backtests_rivals_read_the_words_too():
    trial = aw.backtest(reviews(3), "y", "site", "regression", [0, 80], **QUICK)
    losses = trial.table.groupby("method")["loss"].mean()
    assert losses["pooled"] < 1 and losses["adapted pooled"] < 1 and losses["local"] < 2


def test_the_report_says_what_was_made_of_each_column(tmp_path):
    table = reviews(3).assign(key=lambda rows: "K" + rows.index.astype(str))
    table["day"] = np.tile(pd.date_range("2024", periods=150), 3)
    table[table["site"] > 0].to_csv(tmp_path / "known.csv", index=False)
    table[table["site"] == 0][:30].to_csv(tmp_path / "new.csv", index=False)
    table[table["site"] == 0][30:].drop(columns="day").to_csv(tmp_path / "next.csv", index=False)
    options = "--table known.csv --target y --split site --time day --labelled new.csv --jobs 1"
    command = [sys.executable, "-m", "anchorware", "run", *options.split(), "--predict", "next.csv"]
    done = subprocess.run([*command, "--models-per-group", "1"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and b"Left out the column 'key'" in done.stderr
    report = (tmp_path / "output" / "report.html").read_text()
    assert "by its words and values" in report and "also by its weekday" in report


@pytest.mark.parametrize("pooled", [True, False])
def test_products_that_the_market_never_saw_draw_a_warning(pooled):
    table = products()
    market = market_of(table, pooled=pooled, min_rows=1)
    X = table.drop(columns=["y", "site"])[:50]
    (name,) = (name for name in X if X[name].dtype.kind not in "iuf")
    with pytest.warns(aw.AnchorwareWarning, match=f"column '{name}'"):
        market.search(X.assign(**{name: [f"zq{number}x" for number in range(50)]}))

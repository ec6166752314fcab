"""Nothing that is published rests on fewer than ten people. Secrets are planted, and looked for."""

import numpy as np
import pandas as pd
import pytest
from published import Published, hospital
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from toys import QUICK, covered, rmse

import anchorware as aw

pytestmark = pytest.mark.filterwarnings("ignore::anchorware.AnchorwareWarning")
KINDS = {"models_per_group": 2, "families": ["linear", "lightgbm"]}
INCOME, STAY = 4_871_234.5, 98_765.4


def planted(task):
    """Five hospitals. One patient of the first has a secret in every column."""
    table = pd.concat([hospital(n, 150).assign(site=f"s{n}") for n in range(5)], ignore_index=True)
    rng = np.random.default_rng(0)
    table["doctor"] = pd.Categorical(rng.choice(["Lee", "Roy"], 750), ["Lee", "Roy", "Okonkwo"])
    table["gain"], table["rare test"] = 0.0, np.nan
    table.loc[7, ["income", "gain", "rare test", "y"]] = INCOME, INCOME, INCOME, STAY
    table.loc[:8, "doctor"], table.loc[7, "ward"] = "Okonkwo", "Quarantine"
    if task == "classification":
        table["y"] = pd.qcut(table.y, 3, ["cold", "flu", "asthma"]).astype(object)
        table.loc[:8, "y"] = "Huntington"
    return table


def publish(way, table, task, folder, **options):
    """Each way in which rows become files."""
    first, others = table[table.site == "s0"], table[table.site != "s0"]
    if way == "contribution":
        aw.Contribution.fit(first, "y", task, "s0", **KINDS, **options).save(folder / "file")
        return
    if way == "merged":
        market = aw.Market.from_contributions(
            aw.Contribution.fit(rows, "y", task, site, **KINDS, **options)
            for site, rows in table.groupby("site")
        )
    else:
        given = others if way == "joined" else table
        options |= QUICK | {"pooled": way != "unpooled"}
        market = aw.Market.from_table(given, "y", "site", task, **options)
    if way == "joined":
        market.add_site(first, "s0")
    market.save(folder)


def is_near(published, secret):
    stored, in_units = published.numbers
    return any(np.isclose(own, secret, rtol=1e-5).any() for own in (stored, *in_units))


@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize("way", ["pooled", "unpooled", "joined", "contribution", "merged"])
def test_no_planted_secret_is_in_any_file(way, task, tmp_path):
    publish(way, table := planted(task), task, tmp_path)
    found = Published(tmp_path)
    assert "Lee" in found.text and found.boosters
    for name in ("Okonkwo", "Quarantine", "Huntington"):
        assert name not in found.text
    assert not is_near(found, INCOME) and not is_near(found, STAY)
    assert found.leaf_sizes().min() >= 10

    # No scale or range is stretched by a secret, from which it could be worked out.
    for column in found.all("quantity"):
        assert max(column["centre"], column["spread"], *column["limits"]["tuple"]) < 120_000
    scales = [m["target_scale"]["tuple"] for m in found.all("trained") if m["target_scale"]]
    assert (np.abs(scales) < 200).all() and bool(scales) == (task == "regression")
    # Nor does any ordinary site's least or largest value show.
    stored = found.numbers[0]
    for name in ["age", "income", "lactate", *["y"] * (task == "regression")]:
        ends = table.groupby("site")[name].agg(["min", "max"]).to_numpy().ravel()
        assert not np.isclose(stored[:, None], ends, rtol=1e-10, atol=0).any()


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_the_same_search_finds_the_secrets_of_public_rows(task, tmp_path):
    publish("contribution", planted(task), task, tmp_path, min_rows=1)
    found = Published(tmp_path)
    assert "Okonkwo" in found.text and found.leaf_sizes().min() < 10
    assert is_near(found, STAY) if task == "regression" else "Huntington" in found.text


@pytest.mark.parametrize("seed", range(6))
def test_each_point_of_a_specification_is_nearest_to_enough_rows(seed):
    rng = np.random.default_rng(seed)
    n, width, least = rng.integers(30, 900), rng.integers(1, 9), int(rng.choice([3, 10, 25]))
    X = rng.standard_t(3, (n, width)).clip(-4, 4)
    how = [{}, {"method": "paper"}, {"kernel": lambda A, B: np.exp(-cdist(A, B))}][seed % 3]
    spec = aw.RKME.fit(X, min_rows=least, **how)
    counts = np.bincount(cdist(X, spec.points).argmin(axis=1), minlength=len(spec.points))
    n_equal = (cdist(X, spec.points) == 0).sum(axis=0)
    assert counts.min() >= least and ((n_equal == 0) | (n_equal >= least)).all()
    np.testing.assert_allclose(spec.weights, counts / n)
    np.testing.assert_allclose(spec.weights @ spec.points, X.mean(axis=0), atol=0.15)


def test_with_one_row_for_a_point_the_specification_is_that_of_equation_1():
    X = np.random.default_rng(0).normal(size=(30, 2))
    exact = aw.RKME(X, np.full(30, 1 / 30), gamma=1.0)
    assert aw.RKME.fit(X, 30, 1.0, min_rows=1).distance(exact) < 1e-3


@pytest.mark.parametrize("visits", [5, 30])
def test_copies_of_a_row_are_one_person(visits):
    patients = np.random.default_rng(0).normal(size=(40, 3))
    points = aw.RKME.fit(patients.repeat(visits, axis=0)).points
    assert np.bincount(cdist(patients, points).argmin(axis=1)).min() >= 10
    with pytest.raises(ValueError, match="only 9 of the 10 people.*min_rows=1"):
        aw.RKME.fit(patients[:9].repeat(visits, axis=0))


def test_in_coarse_columns_copies_are_different_people():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"sex": rng.choice(["f", "m"], 300), "ward": rng.choice(list("abc"), 300)})
    y = 5.0 * (rows.sex == "f") + 3 * (rows.ward == "b")
    own = aw.Contribution.fit(rows.assign(y=y + rng.normal(0, 0.1, 300)), "y", "regression", "s")
    market = aw.Market.from_contributions([own])
    assert rmse(market.site("s").predict(rows), y) < 0.2


def visits(seed, n_patients=60):
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(n_patients), 12)
    age, own = rng.normal(size=(2, n_patients))[:, who]
    dose, noise = rng.normal(size=(2, len(who)))
    ward = np.where(who < 9, "Isolation", "general")
    rows = pd.DataFrame({"patient": who, "age": age, "dose": dose, "ward": ward})
    return rows.assign(y=age + np.abs(dose) + own + 0.1 * noise)


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_with_groups_every_leaf_and_point_has_ten_groups(task, tmp_path):
    rows = visits(0, 120)
    rows["y"] = rows.y if task == "regression" else rows.y > 1
    table = pd.concat([rows.assign(site="a"), visits(1).assign(site="b", y=rows.y[:720])])
    table = table.assign(ward=table.ward.where(table.site == "a", "general"))
    market = aw.Market.from_table(table, "y", "site", task, groups="patient", **QUICK)
    market.save(tmp_path)
    assert "Isolation" not in Published(tmp_path).text  # 108 rows, of nine patients

    (generalist,) = (tmp_path / "generalist").glob("*/*")
    X, who = market.encode(table), (table.site + table.patient.astype(str)).to_numpy()
    (trees,) = [b for b in Published(generalist).boosters if b.num_feature() == X.shape[1]]
    leaves = pd.DataFrame(trees.predict(X, pred_leaf=True)).assign(who=who).melt("who")
    assert leaves.groupby(["variable", "value"]).who.nunique().min() >= 10
    assert leaves.value.max() > 0

    cells = cdist(X[: len(rows)], market.specify(rows).points).argmin(axis=1)
    assert rows.patient.groupby(cells).nunique().min() >= 10


def test_a_site_of_too_few_people_is_left_out_by_name():
    table = pd.concat([visits(0).assign(site="large"), visits(1, 9).assign(site="tiny")])
    with pytest.warns(aw.AnchorwareWarning, match="without 10 people.*tiny"):
        market = aw.Market.from_table(table, "y", "site", "regression", groups="patient", **QUICK)
    assert market.sites == ["large"]
    with pytest.raises(ValueError, match="No site has 10 people"):
        aw.Contribution.fit(visits(1, 9), "y", "regression", "tiny", groups="patient")


def test_a_class_that_is_rare_at_one_site_is_not_named_beside_it():
    table = planted("classification").replace({"Huntington": "cold"})
    table.loc[(table.site == "s1") & (table.y == "asthma"), "y"] = "flu"
    table.loc[150:152, "y"] = "asthma"
    market = aw.Market.from_table(table, "y", "site", "classification", **QUICK)
    assert list(market.model("s1/linear-1").classes_) == ["cold", "flu"]
    assert "asthma" in market.site("s1").classes_  # the other sites may speak of it


def test_of_two_classes_both_are_named():
    rows = hospital(0).assign(y=["died"] * 3 + ["lived"] * 197)
    own = aw.Contribution.fit(rows, "y", "classification", "s", **KINDS)
    assert set(aw.Market.from_contributions([own]).classes) == {"died", "lived"}


@pytest.mark.parametrize("way", ["pooled", "contribution"])
def test_a_word_of_nine_people_is_not_published_even_as_a_hash(way, tmp_path):
    rng, words = np.random.default_rng(0), [f"word{letter}" for letter in "abcdefghijklmnopqrst"]
    table = planted("regression")[["site", "age"]].assign(y=rng.normal(size=750))
    table["note"] = [" ".join(rng.choice(words, 6)) for _ in range(750)]
    table.loc[:8, "note"] += " zanzibar"
    publish(way, table, "regression", tmp_path)
    hasher = HashingVectorizer(analyzer=lambda text: [text], n_features=2**30)
    common, rare = hasher.transform(["worda", "zanzibar"]).indices
    stored = Published(tmp_path).numbers[0]
    assert common in stored and rare not in stored


def test_codes_that_are_too_rare_to_learn_are_named_in_a_warning():
    rng = np.random.default_rng(0)
    codes = rng.integers(200, size=1200)
    table = pd.DataFrame({"site": np.arange(1200) % 4, "code": [f"p{code}" for code in codes]})
    table["y"] = rng.normal(0, 10, 200)[codes]
    with pytest.warns(aw.AnchorwareWarning, match="fewer than 10 people share.*'code'"):
        aw.Market.from_table(table, "y", "site", "regression", **QUICK)


def test_a_model_that_knows_its_rows_by_heart_is_regularised():
    """With 45 columns of noise and 60 rows, an ordinary linear model fits its own rows exactly."""
    rng, aucs = np.random.default_rng(0), {1: [], 10: []}
    for _ in range(4):
        rows = pd.DataFrame(rng.normal(size=(400, 46))).rename(columns=str)
        for min_rows, found in aucs.items():
            own = aw.Contribution.fit(rows[:60], "0", "regression", "s", min_rows=min_rows, **KINDS)
            market = aw.Market.from_contributions([own])
            for name in market.learnwares_of("s"):
                errors = np.abs(market.model(name).predict(rows) - rows["0"])
                found.append(roc_auc_score(np.arange(400) >= 60, errors))
        assert max(own.disclosure.auc[kind] for kind in own.disclosure.auc if "-" in kind) <= 0.7
    assert max(aucs[10]) < 0.72 and np.mean(aucs[1]) > 0.78


@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize("given", ["rows", "spec"])
def test_an_added_predictor_is_imitated_without_its_rows(task, given, tmp_path):
    table = planted(task)[9:].drop(columns=["gain", "rare test", "doctor"])
    market = aw.Market.from_table(table, "y", "site", task, **QUICK)
    rows, later = hospital(9, 120, level=24), hospital(9, 400).drop(columns="y")
    X, y = rows.drop(columns="y"), rows.y
    if task == "classification":
        y = pd.qcut(y, 3, ["cold", "flu", "asthma"]).astype(object)
        y[3] = "Huntington"
    X.loc[3, "ward"] = "Quarantine"
    found = market.search(X, y)
    source = {"X_train": X} if given == "rows" else {"spec": market.specify(X)}
    market.add(found.predictor if given == "rows" else found, name="ours", **source)
    market.save(tmp_path)

    held = Published(tmp_path)
    assert "Quarantine" not in held.text and "Huntington" not in held.text and not held.all("rows")
    assert not np.isclose(held.numbers[0][:, None], rows.y, rtol=1e-10, atol=0).any()
    ours, theirs = aw.Market.open(tmp_path).model("ours").predict(later), found.predict(later)
    assert rmse(ours, theirs) < 1 if task == "regression" else np.mean(ours == theirs) > 0.85


def test_a_specifications_file_hides_rare_categories_and_keeps_the_codes_of_others(tmp_path):
    X = hospital(0).drop(columns="y")
    X.loc[3, "ward"] = "Quarantine"
    X["ward"] = X.ward.astype("category")
    market = aw.Market(X, "regression")
    market.specify(X).save(tmp_path / "spec.json")
    assert "Quarantine" not in (tmp_path / "spec.json").read_text()

    def by_code(rows):
        return rows.ward.cat.codes.astype(float)

    market.add(by_code, name="codes", spec=aw.RKME.load(tmp_path / "spec.json"))
    common = X.drop(3).astype({"ward": object})
    found = market.search(common, by_code(X.drop(3)), "validate")
    np.testing.assert_allclose(found.predict(common), by_code(X.drop(3)))


def test_too_few_rows_cannot_be_specified_or_set_a_scale():
    X = np.random.default_rng(0).normal(size=(40, 2))
    with pytest.raises(ValueError, match="X_reference stands for only 9 of the 10 people"):
        aw.Market(X[:9], "regression")
    model = LinearRegression().fit(X, X[:, 0])
    with pytest.raises(ValueError, match="X_train stands for only 9 of the 10 people"):
        aw.Market(X, "regression").add(model, X[:9])
    aw.Market(X[:9], "regression", min_rows=1).add(model, X[:9])


def test_a_site_too_small_to_hold_ten_rows_out_still_has_honest_intervals():
    table = pd.concat([hospital(n, 30).assign(site=n) for n in range(12)])
    market = aw.Market.from_table(table.drop(columns="ward"), "y", "site", "regression", **QUICK)
    later = [hospital(n, 300) for n in range(12)]
    shares = [covered(market.site(n).predict_interval(own), own.y) for n, own in enumerate(later)]
    assert 0.85 < np.mean(shares) < 0.98


@pytest.mark.parametrize("gap", [np.nan, 0.0])
def test_no_point_gives_the_value_of_the_only_person_in_it_who_has_one(gap):
    rows, rng = hospital(0, 1000), np.random.default_rng(0)
    rows["viral"] = np.where(rng.random(1000) < 0.1, rng.uniform(100, 200, 1000), gap)
    X = rows.drop(columns="y")
    market = aw.Market(X, "regression")
    spec, coded = market.specify(X), market.encode(X)
    (at,) = np.flatnonzero(
        np.isclose(np.abs(np.corrcoef(coded.T, X.viral.fillna(X.viral.mean()))[-1, :-1]), 1)
    )
    usual = np.median(coded[:, at])
    totals = (spec.points[:, at] - usual) * spec.weights * 1000
    values = coded[coded[:, at] != usual, at] - usual
    assert not np.isclose(totals[:, None], values, rtol=1e-7, atol=0).any()


@pytest.mark.parametrize("secret", ["y", "weight"])
def test_no_mean_gives_away_the_only_row_that_differs(secret, tmp_path):
    rows = hospital(0).assign(weight=1.0, y=0.0)
    rows.loc[7, secret] += STAY
    aw.Contribution.fit(rows, "y", "regression", "s", weight="weight", **KINDS).save(tmp_path / "f")
    found = Published(tmp_path / "f")
    mean, deviation = found.all("trained")[0]["target_scale"]["tuple"][:2]
    guesses = [
        (deviation**2 + mean**2) / (mean or 1),
        200 * (found.all("roles")[0]["usual_weight"] - 1),
    ]
    assert not np.isclose(guesses, STAY, rtol=0.005).any()


@pytest.mark.parametrize("n_patients", [10, 11, 12])
def test_the_middle_patient_of_a_very_small_site_is_not_its_centre(n_patients, tmp_path):
    patients = hospital(0, n_patients).assign(patient=range(n_patients))
    rows = patients.loc[patients.index.repeat([3] + [2] * (n_patients - 1))]
    aw.Contribution.fit(rows, "y", "regression", "s", groups="patient", **KINDS).save(
        tmp_path / "f"
    )
    assert not any(is_near(Published(tmp_path), income) for income in patients.income)


def test_one_patient_at_several_sites_is_one_person(tmp_path):
    table = pd.concat(visits(n).assign(site=n) for n in range(4))  # all have the same nine isolated
    aw.Market.from_table(table, "y", "site", "regression", groups="patient", **QUICK).save(tmp_path)
    assert "Isolation" not in Published(tmp_path).text


@pytest.mark.parametrize("way", ["first", "last", "trained"])
def test_a_rare_one_of_a_sites_two_classes_is_not_named_in_a_market_of_more(way, tmp_path):
    rows = hospital(0).assign(y=["Huntington"] + ["cold"] * 199)
    others = hospital(1).assign(y=np.resize(["cold", "flu", "asthma"], 200), site="m")
    own = aw.Contribution.fit(rows, "y", "classification", "a" if way == "first" else "z", **KINDS)
    if way == "trained":
        market = aw.Market.from_table(others, "y", "site", "classification", **QUICK)
        market.add_site(own)
    else:
        other = aw.Contribution.fit(others, "y", "classification", "m", **KINDS)
        market = aw.Market.from_contributions([own, other])
    market.save(tmp_path)
    assert "Huntington" not in Published(tmp_path).text
    assert set(aw.Market.open(tmp_path).site(own.site).predict(rows)) == {"cold"}

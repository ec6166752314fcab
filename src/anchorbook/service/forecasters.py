"""Rivals that forecast each site's next month. Their input is a panel: dates by sites."""

import lightgbm
import numpy as np
import pandas as pd

from anchorware._util import REPEATABLE_LIGHTGBM, Array

from .calendars import Calendar

_LAST_VALUES, _MOST_EXAMPLES, _MOST_ROUNDS = 4, 60_000, 400


def recent_mean(past: pd.DataFrame, n_steps: int, calendar: Calendar) -> Array:
    """Each site's mean of the last month, or of its last four rows, as (steps, sites)."""
    return np.tile(past.ffill().iloc[-max(calendar.month, _LAST_VALUES) :].mean(), (n_steps, 1))


def year_earlier(past: pd.DataFrame, n_steps: int, calendar: Calendar) -> Array:
    """The same step of the year before, or the recent mean where that is not known."""
    earlier = past.reset_index(drop=True).reindex(len(past) - calendar.year + np.arange(n_steps))
    return np.where(earlier.isna(), recent_mean(past, n_steps, calendar), earlier)


def with_lags(past: pd.DataFrame, rows: pd.DataFrame, n_steps: int, calendar: Calendar) -> Array:
    """One LightGBM model of all sites and horizons, on lags that are divided by the recent mean.

    `rows` has every site's known columns by site and date, for the past and the steps to predict.
    The number of rounds is chosen on the latest fifth of the origins.
    """
    y, month, year = past.to_numpy(float), calendar.month, calendar.year
    dates = rows.index.unique("date").sort_values()
    known = rows.reindex(pd.MultiIndex.from_product([dates, past.columns])).to_numpy(float)
    known = known.reshape(len(dates), y.shape[1], -1)
    windows = [max(month, 2), 3 * max(month, 2), year]
    means = [past.rolling(window, min_periods=1).mean().to_numpy() for window in windows]
    scale = means[1] + 0.05 * means[2] + 1e-9

    def lagged(values: Array, at: Array, site: Array) -> Array:
        return np.where(at >= 0, values[np.maximum(at, 0), site], np.nan)

    def inputs(origin: Array, ahead: Array, site: Array) -> Array:
        at, week = origin + ahead, 7 if month > 7 else 1
        same_day = at - week * -(-ahead // week)
        lags = [lagged(y, same_day - week * back, site) for back in range(_LAST_VALUES)]
        lags += [np.mean(lags, axis=0), y[origin, site], *(mean[origin, site] for mean in means)]
        lags += [lagged(y, at - year + shift, site) for shift in (-1, 0, 1)]
        lags += [lagged(y, at - 2 * year, site), lagged(scale, origin - year, site)]
        seasonal = lagged(y, at - year, site) / lagged(scale, origin - year, site)
        when = dates[at].dayofyear, dates[at].dayofweek, dates[at].day
        relative = np.array(lags) / scale[origin, site]
        return np.column_stack([*relative, seasonal, ahead, *when, known[at, site], site])

    shape = len(y), n_steps, y.shape[1]
    origin, ahead, site = np.indices(shape).reshape(3, -1) + [[0], [1], [0]]
    usable = np.flatnonzero((origin >= _LAST_VALUES) & (origin + ahead < len(y)))
    usable = np.random.default_rng(0).permutation(usable)[:_MOST_EXAMPLES]
    origin, ahead, site = origin[usable], ahead[usable], site[usable]
    X, size = inputs(origin, ahead, site), scale[origin, site]
    target = y[origin + ahead, site] / size

    def examples(mask: Array) -> lightgbm.Dataset:
        mask = mask & np.isfinite(target)
        return lightgbm.Dataset(X[mask], target[mask], weight=size[mask] / np.nanmean(size))

    settings = REPEATABLE_LIGHTGBM | {
        "num_leaves": 20,
        "learning_rate": 0.05,
        "feature_fraction": 0.7,
    }
    cut, stopping = np.quantile(origin, 0.8), lightgbm.early_stopping(40, verbose=False)
    trial = lightgbm.train(
        settings,
        examples(origin + ahead <= cut),
        _MOST_ROUNDS,
        [examples(origin >= cut)],
        callbacks=[stopping],
    )
    model = lightgbm.train(settings, examples(origin >= 0), trial.best_iteration)
    ahead, site = np.indices(shape[1:]).reshape(2, -1) + [[1], [0]]
    ratios = np.asarray(model.predict(inputs(np.full(len(site), len(y) - 1), ahead, site)))
    return np.maximum(ratios.reshape(shape[1:]) * scale[-1], 0.0)

"""Figures printed in the papers, by Xie et al. (2023) unless marked. None is our measurement."""

import pandas as pd

DATA = ["M5", "PFS", "PPG-DaLiA", "Covertype"]
METHODS = [
    *("From-scratch", "Random", "RKME-task", "RKME-instance"),
    *("Validate", "Ours-traversal", "Ours-anchor"),
]

DIGITS_SCORES = [11.37, 12.67, 27.03, 34.5, 40.5, 42.09, 41.39, 36.5, 36.51, 25.3]
DIGITS_ACCURACY = 0.9306

TABLE_2 = pd.DataFrame(
    {
        "rows": ["46M", "9M", "517K", "581K"],
        "learnwares": [1050, 795, 675, 450],
        "users": [10, 17, 22, 10],
        "anchors": [34, 35, 45, 34],
        "k": [6, 6, 18, 12],
    },
    index=DATA,
)
EXAMINED = pd.Series([0.118, 0.149, 0.2142, 0.1991], index=DATA)


def _table(*rows: list[float | None]) -> pd.DataFrame:
    return pd.DataFrame(rows, index=METHODS, columns=DATA, dtype=float)


LOSS = _table(
    [4.142, 3.081, 19.83, 0.334],
    [4.085, 3.297, 36.62, 0.683],
    [3.389, 2.798, 24.53, 0.380],
    [3.586, 2.931, 22.40, 0.240],
    [3.266, 2.671, 14.70, 0.245],
    [3.154, 2.609, 13.29, 0.222],
    [3.148, 2.616, 14.03, 0.244],
)
IMPROVEMENT = _table(
    [1.85, 13.79, 45.43, 50.60],
    [0, 0, 0, 0],
    [18.27, 25.42, 33.64, 44.05],
    [13.72, 14.56, 38.51, 65.00],
    [21.12, 29.46, 59.87, 64.01],
    [23.80, 32.48, 63.71, 67.67],
    [23.80, 32.07, 61.71, 64.45],
)
SECONDS = _table(
    [None] * 4,
    [None] * 4,
    [7.77, 2.35, 0.73, 0.30],
    [137.57, 277.10, 201.42, 21.33],
    [4.09, 3.34, 10.07, 2.43],
    [10.61, 8.27, 11.35, 4.94],
    [1.13, 1.37, 2.57, 1.12],
)

# Table 2 of Félix, Soares and Jorge (2016).
TRANSFER_WINS = pd.Series(
    {"random": 0.4025, "kl": 0.5643, "pearson": 0.5786, "spearman": 0.65, "kendall": 0.5857}
)

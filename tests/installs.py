"""Install the library as users do, outside the checkout and under NumPy 2, and search with it."""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SEARCH = """
import sys, warnings
from importlib.util import find_spec
import numpy as np, pandas as pd
import anchorware as aw
from anchorware.transfer._ranker import shipped_pairs

assert int(np.__version__.split(".")[0]) >= 2 and aw.__file__.startswith(sys.prefix)
assert find_spec("anchorbook") is None
warnings.filterwarnings("ignore", "torch is not installed")
x = np.linspace(0, 4, 400)
pd.DataFrame({"site": x.astype(int) % 4, "x": x, "y": abs(x - 2)}).to_excel("t.xlsx", index=False)
table = aw.read_table("t.xlsx")
market = aw.Market.from_table(table, "y", "site", "regression", 2, n_jobs=1, progress=False)
market.save("market", overwrite=True)
user = table[200::4]
found = aw.Market.open("market").search(user, user["y"])
assert np.abs(found.predict(table[200:]) - table["y"][200:]).mean() < 0.05, found
assert len(shipped_pairs()) and len(aw.Market.open(sys.argv[1]).divergences())
"""


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        venv.create(folder / "env")
        python = folder / "env" / "bin" / "python"

        def run(*command):
            subprocess.run(command, cwd=folder, check=True)

        run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT)
        install = sys.executable, "-m", "pip", "--python", python, "install", "--quiet"
        for name, what in {
            "the wheel": ["--no-compile", *folder.glob("*.whl"), "numpy>=2"],
            "the last commit, by git URL": [
                "--force-reinstall",
                "--no-deps",
                f"git+{ROOT.as_uri()}",
            ],
        }.items():
            run(*install, *what)
            run(python, "-c", SEARCH, ROOT / "tests/saved/version-1/regression/market")
            print(f"Installed {name}, and searched a market.")


if __name__ == "__main__":
    main()

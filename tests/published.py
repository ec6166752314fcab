"""What an outsider can read in published files. It uses none of the library's own readers."""

import base64
import io
import json
import re
import zipfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import safetensors.numpy


class Published:
    """Every text, number and tree in a file or a folder, and the fields of each kind of record."""

    def __init__(self, location):
        self.texts, self.arrays, self.boosters, self.records = [], [], [], []
        paths = sorted(Path(location).rglob("*")) if Path(location).is_dir() else [Path(location)]
        for path in (path for path in paths if path.is_file() and path.stat().st_size):
            self._read(path)

    @property
    def text(self):
        return "\n".join(self.texts)

    @property
    def numbers(self):
        """As they are stored, and also as they would be in each numeric column's own unit."""
        stored = np.concatenate([np.ravel(array).astype(float) for array in self.arrays])
        stored = np.unique(stored[np.isfinite(stored)])
        return stored, [c["centre"] + c["spread"] * stored for c in self.all("quantity")]

    def all(self, kind):
        return [fields for own, fields in self.records if own == kind]

    def leaf_sizes(self):
        lines = re.findall(r"leaf_count=(.*)", self.text)
        return np.array([int(count) for line in lines for count in line.split()])

    def _read(self, path):
        data = path.read_bytes()
        if path.parent.parent.name == "specs":
            return self.arrays.append(np.frombuffer(data, "<f8"))
        if data.startswith(b'{"'):
            head, _, data = data.partition(b"\n")
            self._walk(json.loads(head))
        for name, array in safetensors.numpy.load(data).items() if data else ():
            if name == "records":
                self._walk(json.loads(array.tobytes()))
            elif array.tobytes().startswith(b"PK"):  # a user's model, which skops has zipped
                with zipfile.ZipFile(io.BytesIO(array.tobytes())) as archive:
                    self.texts.append(archive.read("schema.json").decode())
            elif array.dtype == np.uint8:
                self._trees(array.tobytes().decode())
            else:
                self.arrays.append(array)

    def _trees(self, text):
        self.texts.append(text)
        self.boosters.append(lightgbm.Booster(model_str=text))
        lines = re.findall(r"(?:feature_infos|threshold|_value)=(.*)", text)
        self.arrays.append(np.array(re.findall(r"-?[\d.]+(?:e[-+]?\d+)?", " ".join(lines)), float))

    def _walk(self, content):
        if isinstance(content, dict):
            if "inline array" in content:
                inline = base64.b64decode(content["inline array"])
                return self.arrays.append(safetensors.numpy.load(inline)["array"])
            # A record is one key with a dict of fields. The field "booster" looks like one too.
            kind, fields = next(iter(content.items()), (None, None))
            if len(content) == 1 and isinstance(fields, dict) and kind != "booster":
                self.records.append((kind, fields))
            content = [*content, *content.values()]
        if isinstance(content, list):
            for item in content:
                self._walk(item)
        elif isinstance(content, str):
            self.texts.append(content)
        elif isinstance(content, int | float):
            self.arrays.append(np.array([content], float))


WARDS = {"general": 0, "surgery": 2, "intensive": 8}


def hospital(seed, n=200, level=None):
    """Patients whose stay follows their age, ward and lactate, with noise of 1."""
    rng, usual = np.random.default_rng([seed, n]), np.random.default_rng(seed).normal(20, 2)
    rows = pd.DataFrame(
        {
            "age": rng.normal(55 + 2 * seed % 12, 10, n),
            "income": rng.uniform(15_000, 90_000, n).round(2),
            "ward": rng.choice(list(WARDS), n).astype(object),
            "lactate": rng.normal(2, 1, n),
        }
    )
    y = 0.1 * rows.age + rows.ward.map(WARDS) + 3 * rows.lactate + rng.normal(0, 1, n)
    return rows.assign(y=y + (usual if level is None else level))

"""A pretrained model's vectors for texts or image paths, which are cached on disk."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from .._util import Array, blocks, progress_bar
from .checkpoints import IMAGES, TEXTS, Network, load_network, readable_by
from .images import opened, sample_image
from .revisions import checked_revision

_BATCH = 32
_SECONDS_BEFORE_PROGRESS, _SECONDS_TO_WAIT_FOR_CACHE = 2, 120
_SAMPLE_TEXT = "A good hat, and 2 bad coats."
_LIBRARIES = ("transformers", "sentence-transformers", "tokenizers", "pillow")


def likely_input(name: str, revision: str, cells: Sequence[Any]) -> str:
    """TEXTS or IMAGES. A model of both gets images if most cells are named like image files."""
    from PIL import Image

    with _naming(name):
        readable = readable_by(name, revision)
    endings = tuple(Image.registered_extensions())
    are_paths = [str(cell).lower().endswith(endings) for cell in cells]
    likely = IMAGES if 2 * sum(are_paths) > len(cells) else TEXTS
    return likely if likely in readable else readable[0]


@dataclass(frozen=True, eq=False)
class Pretrained:
    """One version of a model, loaded and ready to run.

    `probe` is the vector of one fixed input, which shows whether the model is loaded as it once
    was. `identity` is a checksum of all that affects a vector, besides the cell.
    """

    network: Network
    probe: Array
    identity: bytes

    def __call__(self, cells: Sequence[Any], progress: bool) -> Array:
        """A vector for each text or image path, and NaN for an image that cannot be read."""
        reads_images = self.network.reads == IMAGES
        # Texts of like length share a batch, so that little of it is padding.
        order = sorted(range(len(cells)), key=lambda at: len(str(cells[at])))
        vectors = np.full((len(cells), len(self.probe)), np.nan, np.float32)
        bar = progress_bar(
            progress, desc="Embedding", total=len(cells), delay=_SECONDS_BEFORE_PROGRESS
        )
        with closing(_open_cache()) as cache, bar:
            for block in blocks(len(cells), _BATCH):
                data = {at: _bytes_of(cells[at], reads_images) for at in order[block]}
                for at, vector in self._of_batch(data, cache).items():
                    vectors[at] = vector
                bar.update(len(data))
        return vectors

    def _of_batch(self, data: dict[int, bytes], cache: sqlite3.Connection) -> dict[int, Array]:
        """A batch's vectors. The cache is keyed by content, so a changed image is run again."""
        keys = {at: hashlib.sha256(self.identity + data[at]).digest() for at in data}
        vectors, inputs = {}, {}
        for at, key in keys.items():
            if (vector := _cached(cache, key)) is not None:
                vectors[at] = vector
            elif self.network.reads == TEXTS:
                inputs[at] = data[at].decode()
            elif (image := opened(data[at])) is not None:
                inputs[at] = image
        if inputs:
            vectors |= zip(inputs, self.network.run(list(inputs.values())), strict=True)
            with suppress(sqlite3.Error), cache:  # a full or read-only cache only costs time
                rows = [(keys[at], vectors[at].tobytes()) for at in inputs]
                cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        return vectors


@lru_cache(maxsize=2)
def load_pretrained(name: str, revision: str, reads: str | None) -> Pretrained:
    """The model, for what it `reads`. That is None in formats 2 and 3."""
    files = checked_revision(name, revision)
    with _naming(name):
        network = load_network(name, revision, reads)
        sample = sample_image() if network.reads == IMAGES else _SAMPLE_TEXT
        probe, again = (network.run([sample])[0] for _ in range(2))
    if not np.isfinite(probe).all():
        advice = "Choose another model."
        if reads is None:
            advice = "The market was made with random ones, which are lost, so build it again."
        raise ValueError(f"The checkpoint {name} lacks weights that it needs. {advice}")
    if differ(probe, again):
        raise ValueError(f"{name} gives a random vector for one input. Choose another model.")
    facts = files, network.reads, network.settings, *map(version, _LIBRARIES)
    return Pretrained(network, probe, hashlib.sha256(repr(facts).encode()).digest())


def differ(probe: Array, other: Array) -> bool:
    """Whether two vectors differ by more than another processor or way of resizing explains."""
    if probe.shape != other.shape:
        return True
    return bool(np.linalg.norm(probe - other) > 0.02 * np.linalg.norm(probe))


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each architecture fails in its own way
        raise ValueError(
            f"{name} cannot be used to embed texts or images: {type(error).__name__}: {error}"
        ) from error


def _open_cache() -> sqlite3.Connection:
    """The cache, or else an empty database in which nothing is ever found."""
    with suppress(OSError, sqlite3.Error):
        path = user_cache_path("anchorware", ensure_exists=True) / "embeddings.sqlite"
        cache = sqlite3.connect(path, timeout=_SECONDS_TO_WAIT_FOR_CACHE)
        cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        return cache
    return sqlite3.connect(":memory:")


def _cached(cache: sqlite3.Connection, key: bytes) -> Array | None:
    with suppress(sqlite3.Error):
        if row := cache.execute("SELECT vector FROM vectors WHERE key = ?", [key]).fetchone():
            return np.frombuffer(row[0], np.float32)
    return None


def _bytes_of(cell: Any, is_path: bool) -> bytes:
    if not is_path:
        return str(cell).encode(errors="replace")
    try:
        return Path(str(cell)).expanduser().read_bytes()
    except (OSError, ValueError):
        return b""

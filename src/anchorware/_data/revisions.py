"""Telling one version of a pretrained model from another: by its commit, or by its files."""

import hashlib
import json
from importlib.util import find_spec
from pathlib import Path

# Formats 2 and 3 stored the second kind of checksum, which misses vocabularies and subfolders.
_OF_ALL_FILES, _OF_WEIGHTS_AND_SETTINGS = "files-sha256:", "sha256:"
# A model's card, and its weights in the formats that are never loaded.
_UNREAD = (".md", ".bin", ".h5", ".msgpack", ".onnx", ".ot", ".pt")


def revision_of(name: str, like: str | None = None) -> tuple[str, str]:
    """The name to store, with the model's commit on the hub or the checksum of its folder.

    `like` is a stored revision to compare with. The hub is asked for that commit, not the newest.
    """
    _check_installed()
    if (folder := Path(name).expanduser()).is_dir():
        return str(folder.resolve()), _checksum(folder, like or "")
    from huggingface_hub import hf_hub_download

    commit = None if like is None or is_checksum(like) else like
    try:
        return name, Path(hf_hub_download(name, "config.json", revision=commit)).parent.name
    except Exception as error:
        wanted = f" with the market's commit {commit}" if commit else ""
        raise ValueError(
            f"{name!r} is not a folder, and could not be fetched from the model hub{wanted}: "
            f"{error}"
        ) from error


def is_checksum(revision: str) -> bool:
    return revision.startswith((_OF_ALL_FILES, _OF_WEIGHTS_AND_SETTINGS))


def checked_revision(name: str, revision: str) -> str:
    """The commit, or a checksum of all the folder's files. Raises if the folder has changed."""
    _check_installed()
    if not is_checksum(revision):
        return revision
    if _checksum(Path(name), revision) != revision:
        raise ValueError(f"The model in {name} has changed since the market was made.")
    return revision if revision.startswith(_OF_ALL_FILES) else _checksum(Path(name), "")


def _check_installed() -> None:
    if not all(map(find_spec, ("transformers", "sentence_transformers", "torch", "PIL"))):
        raise ImportError("A pretrained model needs more packages: install the 'embed' extra.")


def _checksum(folder: Path, like: str) -> str:
    if not (weights := sorted(folder.glob("*.safetensors"))):
        raise ValueError(f"The folder {folder} holds no model's weights as .safetensors.")
    if like.startswith(_OF_WEIGHTS_AND_SETTINGS):
        digests = map(_digest, [*weights, *sorted(folder.glob("*.json"))])
        return _OF_WEIGHTS_AND_SETTINGS + hashlib.sha256(b"".join(digests)).hexdigest()
    named = (name.encode() + _digest(folder / name) for name in _files_read(folder))
    return _OF_ALL_FILES + hashlib.sha256(b"".join(named)).hexdigest()


def _files_read(folder: Path) -> list[str]:
    """The folder's own files, and those of a sentence model's later layers."""
    paths = {path for path in folder.iterdir() if path.suffix not in _UNREAD}
    if (listing := folder / "modules.json").exists():
        for module in json.loads(listing.read_bytes()):
            paths.update((folder / module["path"]).rglob("*") if module["path"] else ())
    kept = (path for path in paths if path.is_file() and not path.name.startswith("."))
    return sorted(path.relative_to(folder).as_posix() for path in kept)


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()

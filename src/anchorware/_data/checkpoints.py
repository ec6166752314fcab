"""Loading a pretrained network as a function from texts, or from images, to vectors.

No code from a model's repository is run. A weight that the checkpoint lacks is set to NaN in place
of a random value, so any output that depends on it can be recognised.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .._util import Array, warn
from .images import as_shown, sample_image
from .revisions import is_checksum

TEXTS, IMAGES = "texts", "images"


class Network(NamedTuple):
    """`run` takes a list of what the network `reads`. `settings` are those that it was given."""

    reads: str
    run: Callable[[list[Any]], Array]
    settings: str


def readable_by(name: str, revision: str) -> list[str]:
    """TEXTS, IMAGES or, for a model such as CLIP, both."""
    from transformers import MODEL_MAPPING, AutoConfig

    kind = MODEL_MAPPING[type(AutoConfig.from_pretrained(name, **_options(revision)))]
    if hasattr(kind, "get_text_features") and hasattr(kind, "get_image_features"):
        return [TEXTS, IMAGES]
    return [IMAGES if getattr(kind, "main_input_name", "") == "pixel_values" else TEXTS]


def load_network(name: str, revision: str, reads: str | None) -> Network:
    """`reads` is None for a market of format 2 or 3, which keeps the embedding of its time."""
    options, readable = _options(revision), readable_by(name, revision)
    with _without_reports():
        if reads is None:
            return _as_in_format_3(name, options, readable[0])
        if reads == IMAGES:
            return _of_images(name, options)
        return (_of_sentences if readable == [TEXTS] else _of_captions)(name, options)


def _options(revision: str) -> dict[str, Any]:
    return {"trust_remote_code": False, "revision": None if is_checksum(revision) else revision}


@contextmanager
def _without_reports() -> Iterator[None]:
    """`transformers` would say that missing weights were drawn at random, which we undo."""
    from transformers import logging

    before = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(before)


def _model(name: str, options: dict[str, Any], kind: Any = None, dtype: str = "float32") -> Any:
    from transformers import AutoModel

    model, found = (kind or AutoModel).from_pretrained(
        name, use_safetensors=True, output_loading_info=True, dtype=dtype, **options
    )
    for key, weights in model.named_parameters():
        if key in found["missing_keys"]:
            weights.data.fill_(np.nan)
    return model.eval().requires_grad_(False)


def _of_images(name: str, options: dict[str, Any]) -> Network:
    """The pooled output or, where the checkpoint has none, the mean over the image's patches."""
    from transformers import AutoImageProcessor

    model, processor = _model(name, options), AutoImageProcessor.from_pretrained(name, **options)
    if hasattr(model.config, "mask_ratio"):  # a masked autoencoder would hide random patches
        model.config.mask_ratio = 0.0

    def outputs(images: list[Any]) -> Any:
        pixels = processor(images=[*map(as_shown, images)], return_tensors="pt")
        return getattr(model, "get_image_features", model)(**pixels)

    def pooled(images: list[Any]) -> Array:
        return outputs(images).pooler_output.flatten(1).numpy()

    def averaged(images: list[Any]) -> Array:
        states = outputs(images).last_hidden_state
        return states.mean((2, 3) if states.ndim == 4 else 1).numpy()  # convolutions keep a grid

    tried = outputs([sample_image()]).get("pooler_output")
    run = pooled if tried is not None and tried.isfinite().all() else averaged
    return Network(IMAGES, run, f"{run.__name__} {processor}")


def _of_sentences(name: str, options: dict[str, Any]) -> Network:
    """With the model's own pooling, length and later layers. By default, the mean over tokens."""
    from sentence_transformers import SentenceTransformer

    loading = {"use_safetensors": True, "dtype": "float32"}
    model = SentenceTransformer(name, device="cpu", model_kwargs=loading, **options)
    first = model[0]
    # Loaded again, since only `transformers` tells which weights were missing.
    first.auto_model.load_state_dict(_model(name, options, type(first.auto_model)).state_dict())
    stated = first.load_config(name, revision=options["revision"]).get("max_seq_length")
    model.max_seq_length = _most_tokens(first.auto_model, stated or model.max_seq_length)
    model.tokenizer.pad_token = model.tokenizer.pad_token or model.tokenizer.eos_token
    settings = f"{model} {model.max_seq_length}"
    return Network(TEXTS, lambda texts: model.encode(texts, show_progress_bar=False), settings)


def _of_captions(name: str, options: dict[str, Any]) -> Network:
    """The text half of a model that reads images too."""
    from transformers import AutoTokenizer

    model, tokenizer = _model(name, options), AutoTokenizer.from_pretrained(name, **options)
    most = _most_tokens(model.text_model, tokenizer.model_max_length)

    def run(texts: list[str]) -> Array:
        # Some of these models pool the last position, so every text gets the same length.
        cut = {"padding": "max_length", "truncation": True, "max_length": most}
        tokens = tokenizer(texts, return_tensors="pt", return_token_type_ids=False, **cut)
        return model.get_text_features(**tokens).pooler_output.numpy()

    return Network(TEXTS, run, f"captions {most}")


def _most_tokens(model: Any, stated: int) -> int:
    """A tokenizer may state no length. A model such as RoBERTa skips its first positions."""
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    positions = getattr(model.config, "max_position_embeddings", -1)
    usable = positions - (0 if padding is None else padding + 1)
    return min(stated, usable if positions > 0 else 2**16)


def _as_in_format_3(name: str, options: dict[str, Any], reads: str) -> Network:
    """The mean over a text's tokens, or the pooled output of an image that is simply made RGB."""
    from transformers import AutoImageProcessor, AutoTokenizer

    model = _model(name, options, dtype="auto")
    reader = (AutoImageProcessor if reads == IMAGES else AutoTokenizer).from_pretrained(
        name, **options
    )

    def of_images(images: list[Any]) -> Array:
        plain = [image.convert("RGB") for image in images]
        if any(
            own.tobytes() != as_shown(one).tobytes() for own, one in zip(plain, images, strict=True)
        ):
            warn(
                "old-embedding",
                "This market was made by an earlier release, so it misreads transparency and "
                "images of over 8 bits. Build it again, or convert such images to plain RGB.",
            )
        return model(**reader(images=plain, return_tensors="pt")).pooler_output.flatten(1).float()

    def of_texts(texts: list[str]) -> Array:
        most = _most_tokens(model, reader.model_max_length)
        tokens = reader(texts, padding=True, truncation=True, max_length=most, return_tensors="pt")
        mask = tokens["attention_mask"][..., None]
        return ((model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)).float()

    run = of_images if reads == IMAGES else of_texts
    return Network(reads, lambda inputs: np.asarray(run(inputs)), "format 3")

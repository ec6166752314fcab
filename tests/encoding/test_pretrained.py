"""Pretrained models as they are published, in miniature, against `transformers` called by hand."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

import anchorware as aw
from anchorware._data import Schema, pretrained
from anchorware._data.images import as_shown, opened

pytestmark = pytest.mark.xdist_group("embedding")

TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
EYE = {"image_size": 8, "patch_size": 4, "initializer_range": 0.1, **TINY}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "hat", "coat"]
TEXTS = ["good hat", "bad coat bad", "hat " * 99, "good", "https://localhost/hat.png"]
GREYS = np.random.default_rng(0).integers(0, 256, (4, 8, 8), np.uint8)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "user_cache_path", lambda *_, **__: tmp_path)
    pretrained.load_pretrained.cache_clear()
    torch.manual_seed(0)


@pytest.fixture
def photos(tmp_path):
    for number, grey in enumerate(GREYS):
        Image.fromarray(grey).save(tmp_path / f"{number}.png")
    return [str(tmp_path / f"{number}.png") for number in range(len(GREYS))]


def saved(model, folder, processor="ViTImageProcessor"):
    model.eval().save_pretrained(folder)
    sizes = {"size": {"height": 8, "width": 8}, "crop_size": 8}
    if processor:
        settings = {"image_processor_type": processor, **sizes}
        (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    (folder / "vocab.txt").write_text("\n".join(WORDS))
    transformers.BertTokenizer.from_pretrained(folder).save_pretrained(folder)
    return model


def bert(folder, kind="Bert"):
    config = getattr(transformers, f"{kind}Config")
    config = config(vocab_size=len(WORDS), max_position_embeddings=16, pad_token_id=0, **TINY)
    return saved(getattr(transformers, f"{kind}Model")(config), folder, None)


def vectors(folder, cells):
    rows = pd.DataFrame({"cell": cells})
    embedder = Schema.of(rows, embed={"cell": folder}).content_columns[0].embedder
    return embedder(rows["cell"]) * embedder.spread + embedder.centre


def tokens_of(folder, text, most):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer(text, truncation=True, max_length=most, return_tensors="pt")["input_ids"]


def pixels_of(folder, photos):
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    return processor([Image.open(path).convert("RGB") for path in photos], return_tensors="pt")


def assert_alike(found, expected):
    expected = torch.vstack(expected) if isinstance(expected, list) else expected
    np.testing.assert_allclose(found, expected.detach(), atol=2e-5)


@pytest.mark.parametrize("kind, most", [("Bert", 16), ("Roberta", 15)])
def test_a_plain_text_model_gives_the_mean_over_as_many_tokens_as_fit(kind, most, tmp_path):
    model = bert(folder := tmp_path / "model", kind)
    expected = [model(tokens_of(folder, text, most))[0].mean(1) for text in TEXTS]
    assert_alike(vectors(folder, TEXTS), expected)


def test_a_sentence_model_has_its_own_length_pooling_and_dense_layer(tmp_path):
    model, dense = bert(folder := tmp_path / "model"), torch.nn.Linear(8, 3)
    kinds = {"": "Transformer", "1_Pooling": "Pooling", "2_Dense": "Dense"}
    files = {
        "modules.json": [
            {
                "idx": at,
                "name": str(at),
                "path": path,
                "type": f"sentence_transformers.models.{kind}",
            }
            for at, (path, kind) in enumerate(kinds.items())
        ],
        "sentence_bert_config.json": {"max_seq_length": 4},
        "1_Pooling/config.json": {"embedding_dimension": 8, "pooling_mode": "cls"},
        "2_Dense/config.json": {"in_features": 8, "out_features": 3},
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    for _ in range(2):  # the second time, only a subfolder has changed, and the cache is full
        dense.reset_parameters()
        weights = {f"linear.{name}": each for name, each in dense.state_dict().items()}
        save_file(weights, folder / "2_Dense" / "model.safetensors")
        expected = [dense(model(tokens_of(folder, text, 4))[0][:, 0]).tanh() for text in TEXTS]
        assert_alike(vectors(folder, TEXTS), expected)


def test_an_image_model_gives_its_pooled_output_only_if_it_has_the_weights(photos, tmp_path):
    config = transformers.ViTConfig(**EYE)
    whole = saved(transformers.ViTModel(config), tmp_path / "a")
    classifier = saved(transformers.ViTForImageClassification(config), tmp_path / "b")
    pixels = pixels_of(tmp_path / "a", photos)
    assert_alike(vectors(tmp_path / "a", photos), whole(**pixels).pooler_output)
    assert_alike(vectors(tmp_path / "b", photos), classifier.vit(**pixels)[0].mean(1))


def test_a_masked_autoencoder_sees_every_patch(photos, tmp_path):
    model = saved(transformers.ViTMAEModel(transformers.ViTMAEConfig(**EYE)), tmp_path / "model")
    model.config.mask_ratio = 0.0
    expected = model(**pixels_of(tmp_path / "model", photos))[0].mean(1)
    assert_alike(vectors(tmp_path / "model", photos), expected)


def test_clip_embeds_whichever_the_column_holds(photos, tmp_path):
    text = {"vocab_size": 9, "max_position_embeddings": 16, "eos_token_id": 3, **TINY}
    config = transformers.CLIPConfig(text_config=text, vision_config=EYE)
    model = saved(transformers.CLIPModel(config), folder := tmp_path / "m", "CLIPImageProcessor")
    expected = model.get_image_features(**pixels_of(folder, photos)).pooler_output
    assert_alike(vectors(folder, photos), expected)
    expected = [model.get_text_features(tokens_of(folder, t, 16)).pooler_output for t in TEXTS]
    assert_alike(vectors(folder, TEXTS), expected)


@pytest.mark.parametrize("reads", ["texts", "images"])
def test_a_checkpoint_that_lacks_a_needed_weight_is_refused(reads, photos, tmp_path):
    folder = tmp_path / "model"
    if reads == "texts":
        bert(folder)
    else:
        saved(transformers.ViTModel(transformers.ViTConfig(**EYE)), folder)
    weights = load_file(folder / "model.safetensors")
    del weights[next(name for name in weights if "position_embeddings" in name)]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(ValueError, match="lacks weights that it needs"):
        vectors(folder, TEXTS if reads == "texts" else photos)


def test_a_model_of_something_else_is_refused_by_name(tmp_path):
    config = transformers.ASTConfig(num_mel_bins=16, max_length=16, **TINY)
    saved(transformers.ASTModel(config), tmp_path / "sounds", None)
    with pytest.raises(ValueError, match="sounds cannot be used to embed"):
        vectors(tmp_path / "sounds", TEXTS)


@pytest.mark.parametrize("damage", ["no folder", "no database"])
def test_a_cache_that_cannot_be_used_only_costs_time(damage, tmp_path, monkeypatch):
    bert(tmp_path / "model")
    expected = vectors(tmp_path / "model", TEXTS)
    (tmp_path / "embeddings.sqlite").write_text("x" * 5000)
    if damage == "no folder":
        monkeypatch.setattr(pretrained, "user_cache_path", lambda *_, **__: tmp_path / "absent")
    np.testing.assert_allclose(vectors(tmp_path / "model", TEXTS), expected, atol=1e-5)


def test_a_market_keeps_its_commit_and_notices_other_vectors(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    first, second = (tmp_path / "models--a--b" / "snapshots" / (40 * c) for c in "12")
    bert(first), bert(second)
    (newest := tmp_path / "models--a--b" / "refs" / "main").parent.mkdir()
    newest.write_text(first.name)
    rows = pd.DataFrame({"cell": TEXTS})
    (market := aw.Market(rows, "regression", embed={"cell": "a/b"}, min_rows=1)).save(
        tmp_path / "market"
    )
    expected = market.encode(rows)

    newest.write_text(second.name)
    pretrained.load_pretrained.cache_clear()
    again = aw.Market.open(tmp_path / "market", embed={"cell": "a/b"})
    np.testing.assert_allclose(again.encode(rows), expected)
    shutil.copy(second / "model.safetensors", first)
    pretrained.load_pretrained.cache_clear()
    with pytest.raises(ValueError, match="a/b gives other vectors here"):
        again.encode(rows)


@pytest.fixture
def released(root):
    return root / "tests" / "saved" / "version-3-pretrained"


def test_a_market_of_version_3_keeps_its_embedding(released):
    expected = json.loads((released / "expected.json").read_text())
    market = aw.Market.open(released / "texts", embed={"cell": released / "sentence-model"})
    found = market.encode(pd.DataFrame({"cell": expected["cells"]}))
    np.testing.assert_allclose(found, expected["encoded"], atol=1e-3)


def test_a_market_of_version_3_with_a_random_pooler_opens_and_says_so(released, photos):
    market = aw.Market.open(released / "images", embed={"cell": released / "image-classifier"})
    assert market.task == "regression"
    with pytest.raises(ValueError, match="made with random ones, which are lost"):
        market.encode(pd.DataFrame({"cell": photos}))


@pytest.mark.parametrize(
    "stored, ending",
    [
        (lambda grey: grey.astype(np.uint16) * 257, "png"),
        (lambda grey: grey.astype(np.uint16) * 257, "pgm"),
        (lambda grey: (grey.astype(np.uint16) * 257).astype(">u2"), "tif"),
        (lambda grey: grey.astype(np.int32), "tif"),
        (lambda grey: grey.astype(np.float32) / 255, "tif"),
        (lambda grey: grey.astype(np.float32), "tif"),
        (lambda grey: np.dstack([0 * grey, 255 - grey]), "png"),
        (lambda grey: np.dstack([0 * grey] * 3 + [255 - grey]), "png"),
    ],
)
def test_an_image_is_read_as_it_is_shown(stored, ending, tmp_path):
    Image.fromarray(stored(GREYS[0])).save(path := tmp_path / f"image.{ending}")
    shown = np.asarray(as_shown(opened(path.read_bytes())), int)
    assert np.abs(shown - GREYS[0][:, :, None]).max() <= 1


def test_a_palettes_transparent_colour_is_white(tmp_path):
    image = Image.fromarray(np.eye(2, dtype=np.uint8)).convert("P")
    image.putpalette([0, 0, 0, 200, 0, 0])
    image.save(path := tmp_path / "image.gif", transparency=0)
    assert np.asarray(as_shown(opened(path.read_bytes())))[0].tolist() == [[200, 0, 0], [255] * 3]

import copy
import os
import runpy
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoTokenizer

from harness.toys import write_encoder
from textsift.errors import UsageError
from textsift.models.batch import Batch
from textsift.models.bundle import BundleLoader
from textsift.models.encoder import network, pretrained
from textsift.models.encoder.encoder import Packed, plan_batches, plan_for_threads
from textsift.models.encoder.pretrained import DEFAULT_LAYERS, DEFAULT_NAME
from textsift.models.encoder.tokenizer import General, Unigram, read_tokenizer
from textsift.models.encoder.word_rows import WordRows
from textsift.models.manifest import file_hash

TEXTS = ["free prize", "", "今天的比赛 was really nice, again and again! " * 9, "a", "the coach saw that goal 👍"]
DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def assert_matches_transformers(encoder, source, layers):
    theirs, tokenizer = (
        AutoModel.from_pretrained(source, num_hidden_layers=layers),
        AutoTokenizer.from_pretrained(source),
    )
    together = encoder.encode(TEXTS)
    tolerance = 0.05 if encoder.device.type == "cuda" else 1e-4
    for text, ours in zip(TEXTS, together.values.split(together.lengths.tolist()), strict=True):
        expected = theirs(torch.tensor([tokenizer(text).input_ids])).last_hidden_state[0].detach()
        torch.testing.assert_close(ours.float().cpu(), expected, atol=tolerance, rtol=0)
        torch.testing.assert_close(encoder.encode([text]).values, ours, atol=tolerance, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
def test_the_default_encoder_matches_transformers_alone_and_in_a_batch(device, loader):
    loader = loader if device == "cpu" else BundleLoader(torch.device(device))
    encoder = loader.encoders.pretrained(DEFAULT_NAME, DEFAULT_LAYERS)
    assert_matches_transformers(encoder, DEFAULT_NAME, DEFAULT_LAYERS)
    if device == "cuda":
        encoder.use("graphs")
        assert_matches_transformers(encoder, DEFAULT_NAME, DEFAULT_LAYERS)


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta", "distilbert"])
def test_each_family_matches_transformers(family, tmp_path, loader):
    encoder = loader.encoders.pretrained(str(write_encoder(tmp_path, family)), 6)  # more layers than it has
    encoder.budget.most = encoder.budget.tokens = 12
    assert_matches_transformers(encoder, tmp_path, 2)


@pytest.mark.parametrize(("runtime", "least_cosine"), [("onnx", 0.99999), ("int8", 0.98)])
def test_onnx_runtime_follows_torch_and_a_text_does_not_depend_on_its_batch(runtime, least_cosine, loader):
    exact = loader.encoders.pretrained(DEFAULT_NAME, DEFAULT_LAYERS)
    fast = copy.copy(exact)
    fast.use(runtime)
    together = fast.encode(TEXTS)
    assert F.cosine_similarity(together.values, exact.encode(TEXTS).values).min() > least_cosine
    alone = torch.cat([fast.encode([text]).means for text in TEXTS])
    assert F.cosine_similarity(alone, together.means).min() > 0.999


def test_several_threads_encode_as_one_does(loader, encoder_folder, monkeypatch):
    exact = loader.encoders.pretrained(str(encoder_folder), 2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    fast = copy.copy(exact)
    fast.use("onnx")
    torch.testing.assert_close(fast.encode(TEXTS * 4).values, exact.encode(TEXTS * 4).values, atol=1e-4, rtol=0)


def test_sentencepiece_reads_the_default_vocabulary_as_tokenizers_does(loader, tmp_path):
    ours = loader.encoders.pretrained(DEFAULT_NAME, DEFAULT_LAYERS).tokenizer
    theirs = General(AutoTokenizer.from_pretrained(DEFAULT_NAME).backend_tokenizer, 512)
    texts = [*TEXTS, "two\nlines,  ＷＩＤＥ café", "привет 👨‍👩‍👧 \U0001fae8\U0001fae8 ok", "word " * 600]
    assert isinstance(ours, Unigram) and ours.ids(texts) == theirs.ids(texts)
    assert ours.spans("free cash\nnow,发票") == theirs.spans("free cash\nnow,发票")
    assert [len(ours.spans(text)) for text in texts] == [len(row) for row in ours.ids(texts)]
    (tmp_path / "stored.json").write_bytes(ours.stored())
    assert read_tokenizer(tmp_path / "stored.json", 512).ids(texts) == ours.ids(texts)


def test_the_variable_length_path_hands_the_kernel_the_right_bounds(monkeypatch):
    """The kernel needs a GPU, so its documented behaviour stands in for it."""
    import inspect

    from torch.nn.attention import varlen

    signature = inspect.signature(varlen.varlen_attn)

    def kernel(*arguments):
        q, k, v, bounds, key_bounds, longest, _ = signature.bind(*arguments).args
        assert bounds.dtype == torch.int32 and torch.equal(bounds, key_bounds) and longest == bounds.diff().max()
        parts = zip(*(x.transpose(0, 1).split(bounds.diff().tolist(), 1) for x in (q, k, v)), strict=True)
        return torch.cat([F.scaled_dot_product_attention(*part) for part in parts], 1).transpose(0, 1)

    monkeypatch.setattr(varlen, "varlen_attn", kernel)
    lengths, cpu = torch.tensor([3, 1, 5]), torch.device("cpu")
    q, k, v = torch.randn(3, 9, 2, 8, generator=torch.Generator().manual_seed(0))
    packed, padded = network.variable_length_attention(lengths, cpu), network.padded_attention(lengths, cpu)
    torch.testing.assert_close(packed(q, k, v), padded(q, k, v))


@given(st.lists(st.integers(1, 50)), st.integers(1, 80))
def test_batches_hold_every_row_once_and_keep_to_the_budget(lengths, budget):
    batches = list(plan_batches(lengths, budget))
    rows = [row for batch in batches for row in batch]
    assert sorted(rows) == list(range(len(lengths)))
    assert [lengths[row] for row in rows] == sorted(lengths)
    assert all(len(batch) == 1 or sum(lengths[row] for row in batch) <= budget for batch in batches)


@given(st.lists(st.integers(1, 50)), st.integers(1, 300), st.integers(2, 4))
def test_so_do_the_batches_for_several_threads(lengths, budget, threads):
    batches = plan_for_threads(lengths, budget, threads)
    assert sorted(row for batch in batches for row in batch) == list(range(len(lengths)))
    assert all(len(batch) == 1 or sum(lengths[row] for row in batch) <= budget for batch in batches)


def test_a_checkpoint_with_a_head_and_old_names_is_the_same_encoder(encoder_folder, tmp_path, loader):
    folder = shutil.copytree(encoder_folder, tmp_path / "old")
    weights = load_file(encoder_folder / "model.safetensors")
    renamed = {
        "bert." + k.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): v
        for k, v in weights.items()
    }
    save_file(renamed, folder / "model.safetensors")
    expected = loader.encoders.pretrained(str(encoder_folder), 2).fingerprint
    assert loader.encoders.pretrained(str(folder), 2).fingerprint == expected
    (folder / "model.safetensors").unlink()
    torch.save(weights, folder / "pytorch_model.bin")
    assert loader.encoders.pretrained(str(folder), 3).fingerprint == expected


def test_a_folder_with_no_model_is_named(tmp_path, loader):
    with pytest.raises(UsageError, match=f"cannot load the encoder {tmp_path}"):
        loader.encoders.pretrained(str(tmp_path), 6)


def test_a_folder_without_its_tokenizer_is_refused(encoder_folder, tmp_path):
    folder = shutil.copytree(encoder_folder, tmp_path / "partial", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(UsageError, match=r"tokenizer\.json is missing"):
        pretrained.read_pretrained(str(folder), 2)


def test_an_interrupted_download_is_finished_and_a_damaged_one_is_named(encoder_folder, tmp_path, monkeypatch):
    """The tiny encoder stands in for the default one, and a folder for the hub."""
    cache = shutil.copytree(encoder_folder, tmp_path / "cache")
    (cache / "tokenizer.json").unlink()

    def download(name, file, revision, local_files_only):
        assert (name, revision) == (DEFAULT_NAME, pretrained.DEFAULT_REVISION)
        if not (cache / file).exists():
            if local_files_only:
                raise FileNotFoundError(file)
            shutil.copy(encoder_folder / file, cache)
        return cache / file

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    hashes = {name: file_hash(encoder_folder / name) for name in pretrained._DEFAULT_FILES}
    monkeypatch.setattr(pretrained, "_DEFAULT_FILES", hashes)
    expected, found = (pretrained.read_pretrained(name, 2)[1] for name in (str(encoder_folder), DEFAULT_NAME))
    assert found.ids(["free prize"]) == expected.ids(["free prize"])
    (cache / "tokenizer.json").write_text("{}")
    with pytest.raises(UsageError, match=r"tokenizer\.json is damaged"):
        pretrained.read_pretrained(DEFAULT_NAME, 2)


def test_overwriting_a_folders_weights_does_not_reach_an_encoder_in_use(tmp_path):
    folder = write_encoder(tmp_path / "encoder")
    loaded, _ = pretrained.read_pretrained(str(folder), None)
    before, file = loaded.words.weight.clone(), folder / "model.safetensors"
    with file.open("r+b") as weights:
        weights.write(bytes(file.stat().st_size))
    assert torch.equal(loaded.words.weight, before)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (httpx.RemoteProtocolError("peer closed connection\nmore"), "peer closed connection"),
        (httpx.ReadTimeout(""), "ReadTimeout"),
        (RuntimeError("CAS service error."), "CAS service error"),
        (OSError(28, "No space left on device"), "No space left on device"),
    ],
)
def test_a_failed_download_says_what_failed_and_what_to_do(monkeypatch, error, cause):
    def download(name, file, revision, local_files_only):
        raise FileNotFoundError(file) if local_files_only else error

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(UsageError, match=f"cannot download the encoder {DEFAULT_NAME}: .*{cause}\\. .*--encoder"):
        pretrained.read_pretrained(DEFAULT_NAME, 2)


def test_onnx_runtime_is_told_to_send_no_telemetry(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    runpy.run_module("textsift.models.encoder.__init__")
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_word_rows_from_a_file_are_the_tables_though_few_are_kept(tmp_path):
    table, draw = torch.randn(50, 6), np.random.default_rng(0)
    save_file({"before": torch.ones(3), "words": table}, tmp_path / "w.safetensors")
    rows = WordRows(tmp_path / "w.safetensors", "words", most=8)
    for ids in draw.integers(0, 50, (40, 4)).repeat(2, 1):
        assert np.array_equal(rows[ids], table.numpy()[ids])
    assert copy.deepcopy(rows) is None


def test_two_threads_encode_their_batches_at_once():
    both = threading.Barrier(2, timeout=60)

    def encode(pieces):
        both.wait()
        return Packed(torch.ones(1, 2), torch.tensor([1]))

    with ThreadPoolExecutor(2) as pool:
        vectors = pool.map(lambda text: Batch([text], [[(0, 1)]], encode=encode).vectors.tolist(), "ab")
        assert list(vectors) == [[[1, 1]]] * 2

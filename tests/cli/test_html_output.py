import base64
import html
import re
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image

from aes_core import Summarizer
from aes_core.model.directory import save_model
from aes_core.model.network import Model
from factories import ARTICLE, build_encoder_overrides, build_random_model


def find_selected_sentences(page):
    lines = re.findall(r'class="sentence selected".*?<p dir="auto">(.*?)</p>', page)
    return [html.unescape(re.sub("<.*?>", "", line)).strip() for line in lines]


def test_selected_sentences_are_marked_and_markup_is_escaped(aes):
    text = ["<script>alert(1)</script> & co.", "- A ferry\x1b item", ARTICLE]
    Path("a.txt").write_text("\n\n".join(text))
    page = aes("summarize", "a.txt", "--format", "html", "--sentences", 2).stdout
    assert (
        find_selected_sentences(page)
        == aes("summarize", "a.txt", "--sentences", 2).stdout.splitlines()
    )
    assert "<script" not in page
    assert "\x1b" not in page
    intensities = {
        word: float(intensity) for intensity, word in re.findall(r'--h:([\d.]+)">([a-z]+)<', page)
    }
    assert intensities["close"] > intensities["was"]


def test_shte_shows_a_matrix_for_each_head_and_window(aes):
    save_model(
        build_random_model(*build_encoder_overrides("transformer"), "window.sentences=4"),
        Path("model"),
        "",
    )
    Path("a.txt").write_text(ARTICLE)
    page = aes("summarize", "a.txt", "--format", "html", "--model", "model").stdout
    images = [base64.b64decode(image) for image in re.findall(r'base64,([^"]+)', page)]
    assert [Image.open(BytesIO(image)).size for image in images] == [(3, 3)] * (2 * 2 * 3)
    assert (
        find_selected_sentences(page)
        == Summarizer.load("model").summarize(ARTICLE).text.splitlines()
    )


def test_blank_document_among_several(aes):
    Path("a.txt").write_text("")
    Path("b.txt").write_text(ARTICLE)
    command = ["summarize", "a.txt", "b.txt", "--format", "html", "--sentences", 2]
    assert (
        len(find_selected_sentences(aes(*command).stdout))
        == len(find_selected_sentences(aes(*command, "--together").stdout))
        == 2
    )


@pytest.mark.parametrize("options", [[], ["--together", "--method", "one_pass"]])
def test_document_is_scored_once(aes, monkeypatch, options):
    model = build_random_model(*build_encoder_overrides("transformer"))
    save_model(model, Path("model"), "")
    Path("a.txt").write_text(ARTICLE)
    compute_signals, scored_texts = Model.compute_signals, []

    def record_texts(model, batch):
        scored_texts.extend(example.text for example in batch.examples)
        return compute_signals(model, batch)

    monkeypatch.setattr(Model, "compute_signals", record_texts)
    page = aes("summarize", "a.txt", "--format", "html", "--model", "model", *options).stdout
    assert "Attention among sentences 0 to 5" in page
    assert scored_texts.count(ARTICLE) == 1

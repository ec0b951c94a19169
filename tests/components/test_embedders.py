from pathlib import Path

import numpy as np
import pytest
from gensim.models import KeyedVectors

from aes_core import InputError, Summarizer, run
from factories import WORDS


def load_vectors(result, words):
    model = Summarizer.load(result.folder, device="cpu").model
    return model.embedder.table.detach().numpy()[model.vocabulary.ids(words)]


def test_skipgram_is_trained_once_and_stays_frozen(project, caplog):
    embedder = "embedder={type: skipgram, dim: 12, epochs: 2}"
    first, second = (run("tiny.yaml", [embedder, f"seed={seed}"]) for seed in (1, 2))
    assert caplog.text.count("Training skip-gram vectors") == 1
    np.testing.assert_array_equal(load_vectors(first, WORDS), load_vectors(second, WORDS))
    assert len(np.unique(load_vectors(first, WORDS), axis=0)) == len(WORDS)


@pytest.mark.parametrize("name", ["vectors.txt", "vectors.bin", "vectors.bin.gz"])
def test_word2vec_file_is_needed_only_to_train(project, name):
    values = np.arange(9, dtype=np.float32).reshape(3, 3)
    (file := KeyedVectors(3)).add_vectors(["Ferry", "pier", "unseen"], values)
    file.save_word2vec_format(name, binary=".bin" in name)
    result = run("tiny.yaml", ["embedder.type=word2vec", f"embedder.path={name}"])
    Path(name).unlink()
    np.testing.assert_array_equal(load_vectors(result, ["ferry", "pier", "unseen"]), values)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ferry boat\n", "not in word2vec's or GloVe's format"),
        ("2 2\nferry 0.1 0.2\n", "not a valid text word2vec file"),
        ("1 2\nfähre 0.1 0.2\n", "no word of the training documents"),
    ],
)
def test_invalid_word2vec_file_is_rejected(project, content, message):
    Path("vectors.txt").write_bytes(content.encode())
    with pytest.raises(InputError, match=message):
        run("tiny.yaml", ["embedder={type: word2vec, path: vectors.txt}"])


def test_glove_file_has_no_header(project):
    Path("glove.txt").write_text("ferry 1 2\npier 3 4\n")
    result = run("tiny.yaml", ["embedder={type: word2vec, path: glove.txt}"])
    assert load_vectors(result, ["ferry", "pier"]).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("command", ["run", "check"])
def test_missing_gensim_names_the_command(project, aes, monkeypatch, command):
    monkeypatch.setattr("aes_core.components.gensim_install.has_gensim", lambda: False)
    result = aes(command, "tiny.yaml", "embedder={type: skipgram, dim: 7}")
    assert result.exit_code == 2
    assert "aes install-gensim" in result.stderr

"""A synthetic corpus, and models that train in a second."""

import json
import random
import subprocess
import sys
from pathlib import Path

import torch

from aes_core.model.network import build_model
from aes_core.model.recipe_loading import load_recipe
from aes_core.text.table import TokenTable, Vocabulary

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"

TOPICS = [
    ["ferry", "harbour", "pier"],
    ["school", "teacher", "lesson"],
    ["harvest", "farmer", "wheat"],
    ["bridge", "engineer", "steel"],
    ["concert", "singer", "stage"],
    ["clinic", "nurse", "vaccine"],
]
FILLER = ["people", "said", "again", "later", "often", "nobody", "knew", "why", "some", "days"]
WORDS = [word for topic in TOPICS for word in topic] + FILLER + ["."]

ARTICLE = (
    "The council voted on Monday to close the old ferry terminal. "
    "Zoë Renée, the harbour master, called it “a sad day” for the town. "
    "Staff will move to the new pier in May. "
    "A café on the quay will stay open. "
    "Repairs would have cost €4 million. "
    "Nobody knew why the school was not asked."
)

ENCODERS = {
    "blstm": "{type: blstm, dim: 16, dropout: 0.1}",
    "transformer": "{type: transformer, layers: 2, heads: 3, head_dim: 4}",
    "cnn": "{type: cnn, dim: 16, layers: 2}",
}
SCORERS = {"blstm": "attention", "transformer": "attention_received", "cnn": "activation_norm"}

SALIENCE_OVERRIDES = [
    "embedder={type: scratch, dim: 16, min_count: 1, deviation: 0.5}",
    "features=[repetition]",
    f"sentence_encoder={ENCODERS['cnn']}",
    f"document_encoder={ENCODERS['transformer']}",
    "objectives=[{type: word_salience, dim: 8}, {type: furniture, dim: 8}, pair]",
    "scorer=salience",
    "selector=expected_coverage",
    "budget={}",
]

RECIPE = """\
embedder: {type: scratch, dim: 16, min_count: 1, deviation: 0.5}
sentence_encoder: {type: cnn, dim: 16, positions: false, dropout: 0.1}
document_encoder: {type: cnn, dim: 16, kernel: 1, positions: false}
scorer: activation_norm
budget: {sentences: 2}
data: {train: train.jsonl, validation: validation.jsonl, test: test.jsonl}
training: {device: cpu, batch_size: 8, max_steps: 20, validate_every: 10, learning_rate: 0.01}
tracking: {enabled: false}
"""


def generate_rows(count, seed=0):
    """Yield pairs in which one sentence and the summary share a topic; the rest is filler."""
    rng = random.Random(seed)

    def generate_sentence(words, length):
        return " ".join(rng.choices(words, k=length)).capitalize() + "."

    for _ in range(count):
        topic = rng.choice(TOPICS)
        sentences = [generate_sentence(FILLER, rng.randint(3, 9)) for _ in range(rng.randint(3, 6))]
        sentences.insert(rng.randint(0, 3), generate_sentence(topic, 5))
        yield {"text": " ".join(sentences), "summary": generate_sentence(topic, 4)}


def write_jsonl(path, content):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in content))


def write_project(directory):
    """Write a corpus, and the recipe `tiny.yaml` that trains on it."""
    for seed, (split, count) in enumerate({"train": 120, "validation": 24, "test": 16}.items()):
        write_jsonl(directory / f"{split}.jsonl", generate_rows(count, seed))
    (directory / "tiny.yaml").write_text(RECIPE)


def build_encoder_overrides(sentence_encoder, document_encoder=None):
    """Return overrides that select these encoders and a compatible scorer."""
    document_encoder = document_encoder or sentence_encoder
    return [
        "embedder={type: scratch, dim: 16, min_count: 1, deviation: 0.5}",
        f"sentence_encoder={ENCODERS[sentence_encoder]}",
        f"document_encoder={ENCODERS[document_encoder]}",
        f"scorer={SCORERS[document_encoder]}",
    ]


def build_random_model(*overrides):
    """Return a model whose weights are all random, so that each affects the output."""
    torch.manual_seed(0)
    model = build_model(load_recipe("shte_newsroom", overrides), Vocabulary(WORDS))
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return model.eval()


def build_host_batch(model, texts):
    return model.create_batcher(TokenTable.from_texts(texts)).build_batch(list(range(len(texts))))


def build_batch(model, texts):
    return model.prepare_on_device(build_host_batch(model, texts))


def start_cli_process(*arguments, **options):
    command = [sys.executable, "-m", "aes_core", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes | options)

from pathlib import Path

import pytest

from aes_core import InputError, Summarizer, run
from aes_core.training.plan import RunOptions, RunPlan, resolve_recipe
from factories import (
    ARTICLE,
    ENCODERS,
    SALIENCE_OVERRIDES,
    build_encoder_overrides,
    generate_rows,
    write_jsonl,
)

pytestmark = pytest.mark.usefixtures("project")


def get_rouge1_gain_over_lead(result):
    systems = result.metrics["systems"]
    return systems["model"]["rouge1"] - systems["lead"]["rouge1"]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_every_architecture_learns_word_salience(encoder):
    result = run(
        "tiny.yaml",
        [
            *SALIENCE_OVERRIDES,
            *build_encoder_overrides(encoder)[:3],
            "training.max_steps=150",
            "training.validate_every=150",
        ],
    )
    assert get_rouge1_gain_over_lead(result) > 10
    # As in the training data, the topic sentence has five words: length is an input feature.
    topic_sentence = "Wheat harvest farmer wheat harvest."
    text = f"People said nobody knew why. {topic_sentence} Some days later."
    summary = Summarizer.load(result.folder).summarize(text)
    assert summary.ranking[0].text == topic_sentence
    assert set(summary.keywords[:3]) == {"wheat", "harvest", "farmer"}


def test_custom_corpus_needs_only_its_path():
    write_jsonl("pairs.jsonl", generate_rows(150))
    assert (
        get_rouge1_gain_over_lead(
            run("salience", ["data.train=pairs.jsonl", "tracking.enabled=false"])
        )
        > 10
    )


def test_start_from_keeps_the_vocabulary_and_the_weights(trained_run):
    Path("start").symlink_to(trained_run.folder)
    write_jsonl("train.jsonl", [{"text": "Other words. Quite new.", "summary": "New."}] * 4)
    result = run("tiny.yaml", ["start_from=start", "training.learning_rate=1e-12"])
    before, after = (Summarizer.load(r.folder).summarize(ARTICLE) for r in (trained_run, result))
    assert [s.score for s in after.ranking] == pytest.approx([s.score for s in before.ranking])
    assert f"start_from: {trained_run.folder}" in (result.folder / "recipe.yaml").read_text()


def test_incompatible_start_from_is_rejected_before_data_is_read(trained_run):
    with pytest.raises(InputError, match=r"sentence_encoder\.type was cnn and is now blstm"):
        RunPlan(
            resolve_recipe(
                "shte_newsroom",
                [f"start_from={trained_run.folder}", "sentence_encoder=blstm"],
                RunOptions(),
            ),
            RunOptions(),
        )


def test_start_from_allows_new_objectives_and_keeps_the_best_weights(trained_run):
    changes = [
        "objectives=[word_salience, pair]",
        "training.learning_rate=9",
        "training.max_steps=2",
    ]
    metrics = run("tiny.yaml", [f"start_from={trained_run.folder}", *changes]).metrics
    assert metrics["training"]["best_step"] == 0
    expected = trained_run.metrics["systems"]
    assert metrics["systems"] == expected | {"start_from": expected["model"]}


def test_saved_recipe_contains_no_local_directory(trained_run):
    result = run(
        "tiny.yaml", [f"start_from={trained_run.folder}", f"data.train={Path.cwd()}/train*"]
    )
    assert str(Path.cwd().parent) not in (result.folder / "model" / "recipe.yaml").read_text()

from pathlib import Path

import pytest

from aes_core import InputError
from aes_core.model.recipe_loading import load_recipe
from aes_core.training.plan import RunOptions, RunPlan, resolve_recipe
from factories import ROOT


def load_recipe_text(text):
    Path("mine.yaml").write_text(text)
    return load_recipe("mine.yaml")


@pytest.mark.parametrize("name", [path.stem for path in sorted(ROOT.glob("recipes/*.yaml"))])
def test_printed_recipe_round_trips(aes, name):
    assert name in aes("recipes").stdout
    assert load_recipe_text(aes("recipes", name).stdout).dump() == load_recipe(name).dump()


def test_recipes_have_the_published_hyperparameters():
    shte, shanet = load_recipe("shte_newsroom").dump(), load_recipe("shanet_cnndm").dump()
    for level in ("sentence_encoder", "document_encoder"):
        assert shte[level].items() >= {"layers": 2, "heads": 6, "head_dim": 64}.items()
        assert shanet[level]["dim"] == 512
    assert shanet["embedder"].items() >= {"type": "skipgram", "dim": 300, "frozen": True}.items()
    assert shte["training"]["learning_rate"] == pytest.approx((128 * 4000) ** -0.5, rel=0.01)
    assert (shte["budget"]["sentences"], shanet["budget"]["sentences"]) == (2, 3)
    assert shanet["data"]["root"] == "hf://datasets/abisee/cnn_dailymail/3.0.0"


def test_all_errors_are_reported_together_by_path():
    invalid_overrides = [
        "training.max_step=5",
        "document_encoder.heads=many",
        "scorer=attention",
        "seed=true",
    ]
    with pytest.raises(InputError, match="has 4 errors") as caught:
        load_recipe("shte_newsroom", invalid_overrides)
    for expected in (
        'training.max_step: unknown key. Did you mean "max_steps"?',
        "document_encoder.heads: should be a valid integer, not 'many'",
        "seed: should be a number, not true",
        'scorer: "attention" needs the signal sentence_attention',
        "scorer=attention_received, or ",
        ", or document_encoder=blstm",
        'A document_encoder of your own lists "attention" in `provides`',
    ):
        assert expected in str(caught.value)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sentence_encoder=blsmt", 'sentence_encoder: no sentence .* Did you mean "blstm"'),
        ("scorer.heads=[6]", "scorer.heads: the heads are 0 to 5"),
        ("scorer.layer=2", "scorer.layer: the layers are 0 to 1"),
        ("objectives.0.wait=2", 'objectives.0.wait: unknown key. Did you mean "weight"'),
        ("objectives.1.weight=2", "objectives.1: this list has entries 0 to 0"),
        ("training.monitor=rouge", 'training.monitor: .* Did you mean "rouge'),
        ("training.schedule=linear", "training: the linear schedule needs max_steps"),
        ("training.device=cuda:99", 'no device "cuda:99"'),
        ("training", "should be key=value"),
    ],
)
def test_invalid_override_is_reported_before_data_is_read(override, message):
    with pytest.raises(InputError, match=message):
        RunPlan(resolve_recipe("shte_newsroom", [override], RunOptions()), RunOptions())


def test_override_drops_old_component_options_and_old_budget_unit():
    recipe = load_recipe("shte_cnndm", ["sentence_encoder.type=cnn", "budget.words=50"]).dump()
    assert "heads" not in recipe["sentence_encoder"]
    assert recipe["budget"] == {"sentences": None, "words": 50, "ratio": None}


def test_overrides_of_the_same_type_are_merged():
    overrides = ["sentence_encoder={type: cnn, kernel: 5}", "sentence_encoder={dim: 8}"]
    encoder = load_recipe("shte_cnndm", overrides).sentence_encoder.dump()
    assert (encoder["kernel"], encoder["dim"]) == (5, 8)
    encoder = load_recipe("shte_cnndm", [*overrides, "sentence_encoder=blstm"]).sentence_encoder
    assert encoder.dump()["dim"] == 512


def test_scalars_follow_yaml_1_2():
    recipe = load_recipe_text(
        "extends: shte_cnndm\ndescription: yes\ntraining: {learning_rate: 1e-3}"
    )
    assert (recipe.description, recipe.training.learning_rate) == ("yes", 0.001)
    assert recipe.training.schedule == "noam"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", 'mine.yaml line 2: found duplicate key "seed"'),
        ("training:\n\tseed: 1", "mine.yaml line 2"),
        ("extends: mine.yaml", "extends itself"),
        ("extends: shte_newsrom", 'Did you mean "shte_newsroom"'),
        ("", "must hold `key: value` lines"),
    ],
)
def test_invalid_recipe_file(text, message):
    with pytest.raises(InputError, match=message):
        load_recipe_text(text)

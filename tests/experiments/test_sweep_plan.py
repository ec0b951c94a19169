"""Sweep validation, search, pruning and resource allocation, none of which needs Ray."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aes_core.experiments.ray_workers import TrialResources, allocate_trial_resources
from aes_core.experiments.search import TrialPruner, suggest_values
from aes_core.experiments.sweep_plan import Sweep, SweepPlan
from aes_core.experiments.trials import Trial
from aes_core.interfaces.registry import get_registry
from aes_core.training.plan import RunOptions

pytestmark = pytest.mark.usefixtures("project")

SWEEP_HEADER = "recipe: tiny.yaml\ntrials: 2\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("metric: test/rouge1\nspace: {seed: [1]}", "only its best trial is tested"),
        ("metric: rouge3\nspace: {seed: [1]}", 'no metric is named "rouge3"'),
        ("space: {training.learning_rat: [1]}", 'Did you mean "learning_rate"'),
        ("space: {training.batch_size: {low: 1, high: 8}}", "training.batch_size: should be"),
        ("space: {seed: {low: 3, high: 1}}", "low should be less than high"),
        ("space: {seed: 3}", "should be a valid list"),
        ("space: {sentence_encoder: [cnn, lstm]}", 'Did you mean "blstm"'),
        ("space: {scorer: [activation_norm, attention]}", "needs the signal"),
        ("space: {training.monitor: [loss]}", "cannot be swept"),
        ("space: {data.validation: [a, b]}", "measured on the same pairs"),
        ("spaec: {seed: [1]}", 'Did you mean "space"'),
    ],
)
def test_invalid_sweep_exits_2_and_creates_no_directory(aes, text, message):
    Path("sweep.yaml").write_text(SWEEP_HEADER + text)
    result = aes("sweep", "sweep.yaml")
    assert result.exit_code == 2, result.stderr
    assert message in result.stderr
    assert not Path("runs").exists()


def test_recipe_merges_set_overrides_and_trial_values():
    Path("sweep.yaml").write_text(
        SWEEP_HEADER + "set: {training.max_steps: 7, training: {patience: 3}}\n"
        "space: {training: {learning_rate: {low: 1e-3, high: 1}}, seed: [1, 2]}"
    )
    plan = SweepPlan("sweep.yaml", ["trials=5", "seed=9", "space.window.words=[3]"], RunOptions())
    assert plan.sweep.trials == 5
    assert list(plan.sweep.space) == ["training.learning_rate", "window.words"]
    values = {"training.learning_rate": 0.5, "sentence_encoder": {"type": "blstm"}}
    recipe = plan.build_recipe(values)
    assert recipe.seed == 9
    assert recipe.training.max_steps == 7
    assert recipe.training.patience == 3
    assert recipe.training.learning_rate == 0.5
    assert recipe.sentence_encoder.metadata.name == "blstm"


@pytest.mark.parametrize(
    ("override", "remaining_key"),
    [("recipe=hcnn_cnndm", "training.learning_rate"), ("training={learning_rate: 1}", "recipe")],
)
def test_overridden_key_is_not_swept(override, remaining_key):
    assert list(SweepPlan("architectures", [override], RunOptions()).sweep.space) == [remaining_key]


@pytest.mark.parametrize("name", sorted(get_registry().sweeps.entries))
def test_installed_sweep_is_valid(name):
    plan = SweepPlan(name, ["trials=4"], RunOptions(is_sample=True))
    assert plan.base_plan.recipe.training.max_steps == 60


def build_sweep(**settings):
    defaults = {"trials": 9, "metric": "loss", "direction": "minimize", "space": {"x": [1]}}
    return Sweep(recipe="", **defaults | settings)


def run_search(search, space, trial_count):
    """Return the values of x that `search` suggests while minimizing |x - 0.3|."""
    sweep, trials = build_sweep(trials=trial_count, search=search, space=space), []
    for number in range(trial_count):
        values = suggest_values(sweep, trials, seed=0)
        trials.append(Trial(number, values, "finished", best={"loss": abs(values["x"] - 0.3)}))
    return [trial.values["x"] for trial in trials]


def test_optuna_converges_faster_than_random_search():
    space = {"x": {"low": 0.0, "high": 1.0}}
    optuna_error, random_error = (
        sum(abs(x - 0.3) for x in run_search(search, space, 30)[15:])
        for search in ("optuna", "random")
    )
    assert optuna_error < 0.7 * random_error


def test_values_are_not_repeated_until_the_space_is_exhausted():
    assert sorted(run_search("optuna", {"x": [1, 2, 3]}, 3)) == [1, 2, 3]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"direction": "minimize"}, [False, True, False]),
        ({"direction": "maximize"}, [False, False, True]),
        ({"asha": {"grace_steps": 20}}, [False, False, False]),
        ({"asha": None}, [False, False, False]),
    ],
)
def test_pruner_stops_worse_trials_at_a_rung(settings, expected):
    pruner = TrialPruner(build_sweep(**settings), default_grace_steps=10, trials=[])
    decisions = [pruner.should_prune(number, 10, value) for number, value in enumerate([2, 3, 1])]
    assert decisions == expected


def test_pruner_stops_no_trial_between_rungs():
    pruner = TrialPruner(build_sweep(), default_grace_steps=10, trials=[])
    for step, value in [(10, 5), (20, 1), (30, 1)]:
        pruner.should_prune(1, step, value)
    assert [pruner.should_prune(2, step, 4) for step in (10, 20, 30)] == [False, False, True]


def test_resumed_pruner_compares_with_stored_trials():
    stored_trial = Trial(1, {"x": 1}, "finished", curve=[(10, 1.0), (20, 0.5)])
    pruner = TrialPruner(build_sweep(), default_grace_steps=10, trials=[stored_trial])
    assert pruner.should_prune(2, 10, 2.0)


@given(
    st.lists(
        st.fixed_dictionaries({"CPU": st.integers(1, 64), "GPU": st.integers(0, 3)}),
        min_size=1,
        max_size=4,
    ),
    st.integers(1, 100),
)
def test_concurrent_trials_fit_the_nodes(nodes, trial_count):
    resources = allocate_trial_resources(nodes, trial_count, None, use_gpu=True)
    cpu_capacity = sum(node["CPU"] // resources.cpu_count for node in nodes)
    gpu_capacity = trial_count
    if resources.gpu_fraction:
        gpu_capacity = sum(node["GPU"] for node in nodes) * int(1 / resources.gpu_fraction)
    assert 1 <= resources.concurrent_count <= min(trial_count, cpu_capacity, gpu_capacity)


@pytest.mark.parametrize(
    ("node", "trial_count", "use_gpu", "expected"),
    [
        ({"CPU": 2}, 16, True, TrialResources(2, 1, 0)),
        ({"CPU": 16, "GPU": 1}, 16, True, TrialResources(4, 4, 0.25)),
        ({"CPU": 16, "GPU": 1}, 2, False, TrialResources(2, 8, 0)),
    ],
)
def test_default_allocation_on_one_node(node, trial_count, use_gpu, expected):
    assert allocate_trial_resources([node], trial_count, None, use_gpu) == expected


def test_trial_name_keeps_ambiguous_keys_qualified():
    values = {"training.learning_rate": 0.1, "embedder.dropout": 0.2, "sentence_encoder.dropout": 0}
    expected = "trial-3 learning_rate=0.1 embedder.dropout=0.2 sentence_encoder.dropout=0"
    assert Trial(3, values).name == expected


@given(st.lists(st.integers(0, 3), min_size=1, max_size=4), st.integers(1, 3))
def test_grid_visits_each_combination_once(choices, high):
    space = {"x": choices, "y": {"low": 0, "high": high}}
    sweep, trials = build_sweep(search="grid", trials=None, space=space), []
    for number in range(sweep.trials):
        trials.append(Trial(number, suggest_values(sweep, trials, seed=0)))
    expected = [{"x": x, "y": y} for x in dict.fromkeys(choices) for y in range(high + 1)]
    assert [trial.values for trial in trials] == expected


@pytest.mark.parametrize(("trial_count", "expected"), [(2, 2), (9, 3), ("null", 3)])
def test_grid_has_at_most_its_size_in_trials(trial_count, expected, caplog):
    Path("sweep.yaml").write_text(SWEEP_HEADER + "search: grid\nspace: {seed: [1, 2, 3]}")
    assert SweepPlan("sweep.yaml", [f"trials={trial_count}"], RunOptions()).sweep.trials == expected
    assert ("only the start of the grid" in caplog.text) == (expected < 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("space: {seed: [1]}", "trials: is required"),
        ("search: grid\nspace: {training.learning_rate: {low: 0.1, high: 1}}", "should be a list"),
        ("search: grid\nspace: {seed: {low: 0, high: 1000000000}}", "10000"),
        ("search: grid\nspace: {seed: {low: 0, high: 100000000000000000000}}", "10000"),
    ],
)
def test_sweep_without_a_valid_trial_count_exits_2(aes, text, message):
    Path("sweep.yaml").write_text("recipe: tiny.yaml\n" + text)
    result = aes("sweep", "sweep.yaml")
    assert result.exit_code == 2
    assert message in result.stderr

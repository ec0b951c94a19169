import shutil

import pytest

from aes_core import InputError, Summarizer, register, run
from aes_core.errors import PluginError
from aes_core.interfaces.registry import create_registry, get_registry
from aes_core.plugin import Feature, Loss, Objective
from factories import ARTICLE

MEAN_PLUGIN_SOURCE = '''
from aes_core.plugin import Encoding, SentenceEncoder, hookimpl

class Mean(SentenceEncoder):
    """The mean of the word vectors."""

    name = "mean"

    def __init__(self, config, input_dim):
        super().__init__(config, input_dim)
        self.output_dim = input_dim

    def forward(self, sequences, branch):
        return Encoding(sequences.mean())

@hookimpl
def aes_components():
    return [Mean]
'''


def test_listing_has_every_kind(aes):
    kinds = {line.split()[0] for line in aes("plugins").stdout.splitlines()[2:]}
    assert kinds == set(get_registry().components)


def test_show_prints_signals_and_options(aes):
    output = aes("plugins", "show", "transformer").stdout
    assert "sentence_self_attention" in output
    assert "Attention heads per layer." in output
    assert "attention_received" in aes("plugins", "show", "shte").stdout


def test_show_suggests_a_similar_name(aes):
    result = aes("plugins", "show", "transfomer")
    assert result.exit_code == 2
    assert 'Did you mean "transformer"' in result.stderr


def test_third_party_encoder_trains_and_is_required_for_loading(install_plugin, project):
    install_plugin("mine", MEAN_PLUGIN_SOURCE)
    directory = run("tiny.yaml", ["sentence_encoder=mean"]).folder
    assert len(Summarizer.load(directory).summarize(ARTICLE).sentences) == 2
    shutil.rmtree("site")
    create_registry.cache_clear()
    with pytest.raises(InputError, match=r"Install the plugin mine \(aes-mine\)"):
        Summarizer.load(directory)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import not_installed", "No module named 'not_installed'"),
        ("raise SystemExit(3)", "SystemExit"),
        (MEAN_PLUGIN_SOURCE.replace("def forward", "def forwards"), "Mean must define forward"),
        (MEAN_PLUGIN_SOURCE.replace('name = "mean"', ""), "Mean.name"),
        (MEAN_PLUGIN_SOURCE.replace("sequences, branch", "sequences"), "Mean.forward must accept"),
        (MEAN_PLUGIN_SOURCE.replace("aes_components", "aes_component"), "unknown hook"),
    ],
    ids=["import", "exit", "abstract", "nameless", "signature", "hook"],
)
def test_broken_plugin_is_skipped_with_a_warning(aes, install_plugin, source, cause):
    install_plugin("broken", source)
    result = aes("plugins")
    assert "The plugin broken (aes-broken) is skipped" in result.stderr
    assert cause in result.stderr
    assert result.exit_code == 0
    assert "transformer" in result.stdout


def test_name_conflict_is_an_error(install_plugin, project):
    install_plugin("duplicate", MEAN_PLUGIN_SOURCE.replace('"mean"', '"cnn"'))
    with pytest.raises(InputError, match=r"defined by (?=.*aes-duplicate)(?=.*hcnn \(aes-core)"):
        run("tiny.yaml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sequences.mean()", "sequences.values", r"of shape \[5, 16\] .* returned \[13, 16\]"),
        ('"mean"', '"mean"; provides = ("states",)', "declares word_states but returned none"),
    ],
)
def test_outputs_are_checked_when_the_model_is_built(install_plugin, project, old, new, message):
    install_plugin("invalid", MEAN_PLUGIN_SOURCE.replace(old, new))
    with pytest.raises(PluginError, match=message):
        run("tiny.yaml", ["sentence_encoder=mean"])


@pytest.mark.parametrize(
    ("base", "method_name", "method", "parameters"),
    [
        (Objective, "forward", lambda self: None, "pairs"),
        (Objective, "augment", lambda self, documents: None, "documents, summaries"),
        (Objective, "prepare_targets", lambda self, documents: None, "documents, summaries"),
        (Feature, "prepare_batch", lambda self, batch, extra: None, "batch"),
        (Feature, "__init__", lambda self, config: None, "config, input_dim"),
        (Feature, "from_files", classmethod(lambda cls: None), "config, input_dim, directory"),
    ],
)
def test_wrong_signature_is_rejected_at_registration(base, method_name, method, parameters):
    attributes = {"name": "invalid", "forward": lambda self, inputs: None, method_name: method}
    with pytest.raises(PluginError, match=rf"Invalid.{method_name} must accept \({parameters}\)"):
        register(type("Invalid", (base,), attributes))


def test_compatible_signature_is_accepted():
    @register
    class Compatible(Objective):
        name = "compatible"

        def forward(self, renamed_parameter, scale=1.0):
            return Loss(scale * renamed_parameter.documents.vectors.mean())

    assert Compatible in get_registry().list_registered_classes()

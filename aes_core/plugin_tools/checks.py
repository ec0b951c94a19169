"""The conformance checks. Each docstring is shown to the user as the usual fix for a failure."""

from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor
from torch.nn import functional

from aes_core.errors import PluginError
from aes_core.inference.summarizer import Summarizer
from aes_core.model.directory import load_model, save_model
from aes_core.plugin_tools.harness import ComponentTestHarness, generate_texts
from aes_core.text.query import Query
from aes_core.text.query_input import QueryInput
from aes_core.text.sentences import split_sentences
from aes_core.training.cuda_graph import StaticInputs
from aes_core.training.precision import use_mixed_precision

# Equal, round lengths need no padding. Among the unequal ones, the first text gets the most.
_EQUAL_TEXTS = generate_texts([4] * 4, [4] * 4, [4] * 4)
_UNEQUAL_TEXTS = generate_texts([2, 3, 1], [11, 5, 9, 2, 7, 3, 8], [6, 4])
_QUERY = "cost of the pier repairs"
_QUERY_SENTENCES = ["The wheat harvest was late.", "The pier repairs cost $2 million.", "It is."]


def check_determinism(harness: ComponentTestHarness) -> None:
    """Use nn.Dropout, which is inactive in evaluation mode, and keep no state between calls."""
    outputs = harness.compute_outputs(_EQUAL_TEXTS)
    _assert_close(outputs, harness.compute_outputs(_EQUAL_TEXTS), "on a second call")


def check_batch_independence(harness: ComponentTestHarness) -> None:
    """`values` holds many concatenated sequences. Pool and normalize with the methods of Ragged
    (mean, softmax, convolved, in_groups), and not over dimension 0.
    """
    alone, batched = (
        harness.compute_outputs(_EQUAL_TEXTS[:1]),
        harness.compute_outputs(_EQUAL_TEXTS),
    )
    _assert_close(alone, batched, "when other texts are in the batch")


def check_padding(harness: ComponentTestHarness) -> None:
    """In in_groups, apply the mask before anything mixes positions. A bidirectional RNN reads the
    padding first: use two unidirectional ones, the second on `sequences.reversed()`. An objective
    with masks_padding must weight its loss by a prepared array, whose padding rows are 0.
    """
    alone = harness.compute_outputs(_UNEQUAL_TEXTS[:1])
    _assert_close(alone, harness.compute_outputs(_UNEQUAL_TEXTS), "beside longer sequences")
    if getattr(harness.spec.component, "masks_padding", False):
        model, batches = harness.model.eval(), harness.prepare_pairs(_UNEQUAL_TEXTS)
        (inputs := StaticInputs(model)).grow_to_fit(batches)
        documents, summaries = model.transfer_batches(*batches)
        expected = model.compute_loss(documents, summaries)
        documents, summaries = inputs.build_batches()
        actual = model.compute_loss(documents, summaries, inputs.encode_batch)
        _assert_close(expected.metrics, actual.metrics, "in a batch padded to a static shape")


def check_gradients(harness: ComponentTestHarness) -> None:
    """Use every layer that the constructor creates, or remove it. Look for detach, no_grad, argmax
    and NumPy between the input and the output.
    """
    torch.autograd.backward(harness.compute_loss(_UNEQUAL_TEXTS))
    parameters = dict(harness.get_tested_module().named_parameters())
    if harness.spec.metadata.kind in ("sentence_encoder", "document_encoder", "classifier"):
        parameters["its input"] = next(harness.model.embedder.parameters())
    # A bias before a softmax correctly has a zero gradient, so only matrices are checked.
    unreached = [
        name
        for name, parameter in parameters.items()
        if parameter.requires_grad
        and (parameter.grad is None or (parameter.dim() > 1 and not parameter.grad.any()))
    ]
    if unreached:
        raise PluginError(f"No gradient reaches {', '.join(unreached[:5])}.")
    _assert_finite_gradients(harness)


def check_minimal_input(harness: ComponentTestHarness) -> None:
    """Pass a dimension to squeeze, pad convolutions, and do not divide by a length minus one."""
    _assert_finite(harness.compute_outputs(generate_texts([1])))
    torch.autograd.backward(harness.compute_loss(generate_texts([1], [1])))
    _assert_finite_gradients(harness)


def check_mixed_precision(harness: ComponentTestHarness) -> None:
    """Layers may return bfloat16. Take a new tensor's dtype from the values (new_zeros), and call
    .float() before large sums, exp and NumPy.
    """
    expected = harness.compute_outputs(_UNEQUAL_TEXTS)
    with use_mixed_precision(harness.model.device):
        _assert_close(
            expected, harness.compute_outputs(_UNEQUAL_TEXTS), "in bfloat16", tolerance=0.2
        )
        loss = harness.compute_loss(_UNEQUAL_TEXTS)
    torch.autograd.backward(loss)
    _assert_finite_gradients(harness)


def check_saving(harness: ComponentTestHarness) -> None:
    """Store tensors as nn.Parameter or with register_buffer, and layers in nn.ModuleList. Store
    anything else with save_files and from_files.
    """
    with TemporaryDirectory() as parent, harness.register_components():
        save_model(harness.model, directory := Path(parent, "model"), "")
        torch.manual_seed(1)
        loaded = load_model(directory)
    specs = zip(
        harness.model.architecture.list_specs(), loaded.architecture.list_specs(), strict=True
    )
    for saved, restored in specs:
        if saved.dump(is_saving_model=True) != restored.dump(is_saving_model=True):
            raise PluginError(f"Saved as {saved.config!r}, it is loaded as {restored.config!r}.")
    expected = harness.compute_outputs(_UNEQUAL_TEXTS)
    _assert_close(
        expected, harness.compute_outputs(_UNEQUAL_TEXTS, loaded), "after saving and loading"
    )


def check_budgets(harness: ComponentTestHarness) -> None:
    """Build the summary with Selection, or with budget.fill, from the given sentences."""
    summarizer, text = Summarizer(harness.model), _UNEQUAL_TEXTS[1]
    for budget in ({"sentences": 1}, {"sentences": 2}, {"words": 20}):
        sentence_count, max_words = budget.get("sentences"), budget.get("words")
        single = summarizer.summarize(text, sentence_count, max_words)
        combined = summarizer.summarize_together([text], max_words, sentences=sentence_count)
        for selected in (single.text.splitlines(), combined.text.splitlines()):
            if not selected or len(set(selected) & set(text)) != len(selected):
                raise PluginError("It selected nothing, a sentence twice, or an unknown sentence.")
            length = len(" ".join(selected).split()) if max_words else len(selected)
            is_within_budget = length <= max_words if max_words else length == sentence_count
            if not is_within_budget:
                raise PluginError(f"Under the budget {budget} it selected {length}.")


def check_queries(harness: ComponentTestHarness) -> None:
    """Return one finite, non-negative score for each of query.sentences, higher if it is more
    relevant, and keep no state between calls. A query or a sentence may have no content word.
    """
    scorer, sentences = harness.model.query_scorer, split_sentences(_QUERY_SENTENCES)

    def compute_relevances(query_text: str, count: int = len(sentences)) -> list[float]:
        query = Query(query_text, sentences[:count], scorer)
        return list(map(query.relevance, sentences[:count]))

    relevances = compute_relevances(_QUERY)
    if relevances[1] <= max(relevances[0], *relevances[2:]):
        raise PluginError(f'For "{_QUERY}", "{sentences[1].text}" is not first: {relevances}.')
    compute_relevances("wheat harvest", count=1)
    scorer.score(QueryInput("?", [sentences[:1], sentences[1:]]))
    if compute_relevances(_QUERY) != relevances:
        raise PluginError("The scores changed on a second call.")


CHECKS: dict[str, Callable[[ComponentTestHarness], None]] = {
    "repeatable": check_determinism,
    "alone and in a batch": check_batch_independence,
    "padding": check_padding,
    "gradients": check_gradients,
    "one word, one sentence": check_minimal_input,
    "mixed precision": check_mixed_precision,
    "saving and loading": check_saving,
    "budgets": check_budgets,
    "queries": check_queries,
}

KINDS_BY_CHECK = {"budgets": ("selector", "combiner"), "queries": ("query_scorer",)}
"""The checks that apply to some kinds of component only."""

CHECK_PREREQUISITES = {
    "alone and in a batch": {"repeatable"},
    "padding": {"alone and in a batch"},
    "mixed precision": {"repeatable"},
    "saving and loading": {"repeatable", "config"},
}
"""A check is skipped unless these have passed, since it would fail for the same reason."""


def _assert_finite_gradients(harness: ComponentTestHarness) -> None:
    _assert_finite(
        {
            f"the gradient of {name}": parameter.grad
            for name, parameter in harness.model.named_parameters()
            if parameter.grad is not None
        }
    )


def _assert_finite(tensors: Mapping[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise PluginError(f"There is NaN or infinity in {name}.")


def _assert_close(
    expected: Mapping[str, Tensor],
    actual: Mapping[str, Tensor],
    condition: str,
    tolerance: float = 1e-4,
) -> None:
    _assert_finite(actual)
    for name in expected:
        before, after = expected[name].double(), actual[name].double()
        # A signal may have a zero column for each position up to the batch's longest sequence.
        extra_sizes = [new - old for new, old in zip(after.shape, before.shape, strict=True)]
        before = functional.pad(
            before, [size for extra in extra_sizes[::-1] for size in (0, extra)]
        )
        if (error := (after - before).norm()) > tolerance * before.norm() + 1e-6:
            raise PluginError(f"{error / before.norm():.1%} of {name} changed {condition}.")

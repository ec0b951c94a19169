"""The README of a saved model."""

from collections import Counter
from pathlib import Path

from aes_core.evaluation.scores import Scores
from aes_core.tables import format_table
from aes_core.text.languages import detect_language
from aes_core.text.sentences import join_text
from aes_core.training.checkpoint import TrainerState
from aes_core.training.plan import SAMPLE_WARNING, RunPlan

_UNKNOWN_TERMS = "not stated"
# In a corpus, a rarer language is more likely an error of the detector.
_MIN_LANGUAGE_FRACTION = 0.05


def format_model_card(name: str, plan: RunPlan, state: TrainerState, scores: Scores) -> str:
    """Return the Markdown card of the run `name` of `plan`, with its `state` and test `scores`."""
    recipe = plan.recipe
    components = ", ".join(spec.metadata.name for spec in recipe.list_specs())
    paragraphs = [
        f"# {name}",
        SAMPLE_WARNING if plan.options.is_sample else recipe.description,
        f"An extractive summarizer made with aes from: {components}. `recipe.yaml` has every "
        "setting.",
        "    aes summarize article.txt --model THIS_DIRECTORY",
        *(_describe_training(plan, state) if recipe.has_network else ["It has no weights."]),
        "## Scores",
        "Stemmed F1 on the test pairs:",
        scores.format_main_table("markdown"),
        scores.format_corpus_table("markdown"),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _describe_training(plan: RunPlan, state: TrainerState) -> list[str]:
    recipe, pairs = plan.recipe, plan.data.train
    base_model = Path(recipe.start_from).name if recipe.start_from else "none"
    corpora = [(entry.name, entry.terms) for entry in recipe.data.mixture]
    corpora = corpora or [(plan.corpus.train.files[0].name, recipe.data.terms)]
    rows = [
        [
            name,
            f"{size:,}",
            f"{probability:.1%}",
            terms or _UNKNOWN_TERMS,
            _list_languages(plan, name),
        ]
        for (name, terms), size, probability in zip(
            corpora, pairs.corpus_sizes, pairs.corpus_probabilities, strict=True
        )
        if probability
    ]
    return [
        "## Training",
        f"It trained for {state.step:,} steps ({state.seconds / 60:.1f} minutes on "
        f"{plan.device.type}), and holds the weights of step {state.best_step:,}. "
        f"Base model: {base_model}.",
        format_table([["Corpus", "Pairs", "Sampled", "Terms", "Languages"], *rows], "markdown"),
        "Languages are ISO 639-1 codes, detected in the validation documents.",
    ]


def _list_languages(plan: RunPlan, corpus_name: str) -> str:
    counts = Counter(
        detect_language(join_text(pair.document, " ")).code
        for pair in plan.data.validation_pairs
        if pair.corpus in (None, corpus_name)
    )
    min_count = _MIN_LANGUAGE_FRACTION * counts.total()
    return (
        ", ".join(code for code, count in counts.most_common() if count >= min_count) or "unknown"
    )

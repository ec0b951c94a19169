"""NewsRoom's subsets, by the extractive fragment density of a reference (Grusky et al. 2018)."""

from collections import defaultdict
from collections.abc import Iterable

from aes_core.text.sentences import Sentence
from aes_core.text.tokens import tokenize_sentence

MAX_DENSITY_BY_SUBSET = {"abstractive": 1.5, "mixed": 8.1875, "extractive": float("inf")}


def classify_reference(document: Iterable[Sentence], reference: Iterable[Sentence]) -> str:
    """Return the subset of `reference`, by how much of it is copied from `document`."""
    density = compute_density(_tokenize_sentences(document), _tokenize_sentences(reference))
    return next(name for name, limit in MAX_DENSITY_BY_SUBSET.items() if density <= limit)


def compute_density(document: list[str], reference: list[str]) -> float:
    """Return the mean length of the fragment of `document` that a token of `reference` is in."""
    positions, reference_tokens = defaultdict(list), set(reference)
    for position, token in enumerate(document):
        if token in reference_tokens:
            positions[token].append(position)
    start = squared_length_sum = 0
    while start < len(reference):
        match_ends, length = positions[reference[start]], 0
        while match_ends:
            length += 1
            next_token = reference[start + length : start + length + 1]
            match_ends = [
                end + 1
                for end in match_ends
                if next_token and document[end + 1 : end + 2] == next_token
            ]
        squared_length_sum += length**2
        start += max(length, 1)
    return squared_length_sum / max(len(reference), 1)


def _tokenize_sentences(sentences: Iterable[Sentence]) -> list[str]:
    return [token for sentence in sentences for token in tokenize_sentence(sentence.text)]

"""The public API for plugins. The built-in components import nothing else either."""

from aes_core.arrays import Floats, Integers, Mask, concatenate_ranges, normalize_scores
from aes_core.console import log
from aes_core.errors import InputError
from aes_core.interfaces.batch import PreparedArray, TextBatch, Words
from aes_core.interfaces.components import (
    Branch,
    Classifier,
    Component,
    DocumentEncoder,
    Embedder,
    Encoded,
    Encoding,
    Feature,
    Lexicon,
    Loss,
    Objective,
    Pairs,
    SentenceEncoder,
    Signal,
    Signals,
    TrainingText,
)
from aes_core.interfaces.experiment import Callback, Metric, Optimizer, Prediction, TrainingContext
from aes_core.interfaces.extraction import (
    Candidates,
    Cluster,
    Combiner,
    Reading,
    ScoredSentence,
    Scorer,
    Selector,
    SourcedSentence,
)
from aes_core.interfaces.ragged import Layout, Ragged
from aes_core.interfaces.readers import CorpusReader, DocumentReader, InputFile, Reader
from aes_core.interfaces.registry import hookimpl
from aes_core.settings import Location, Settings, get_model_directory, is_saving_model
from aes_core.storage import cached
from aes_core.text.query import Query
from aes_core.text.selection import Budget, DistinctSelection, Selection, select_lazy_greedy
from aes_core.text.sentences import Sentence
from aes_core.text.source import ExtractedText, Row, SourceLocation, TextBuilder
from aes_core.text.stems import stem_ids, stop_stems
from aes_core.text.table import Example
from aes_core.text.tokens import cache_by_word

__all__ = [
    "Branch",
    "Budget",
    "Callback",
    "Candidates",
    "Classifier",
    "Cluster",
    "Combiner",
    "Component",
    "CorpusReader",
    "DistinctSelection",
    "DocumentEncoder",
    "DocumentReader",
    "Embedder",
    "Encoded",
    "Encoding",
    "Example",
    "ExtractedText",
    "Feature",
    "Floats",
    "InputError",
    "InputFile",
    "Integers",
    "Layout",
    "Lexicon",
    "Location",
    "Loss",
    "Mask",
    "Metric",
    "Objective",
    "Optimizer",
    "Pairs",
    "Prediction",
    "PreparedArray",
    "Query",
    "Ragged",
    "Reader",
    "Reading",
    "Row",
    "ScoredSentence",
    "Scorer",
    "Selection",
    "Selector",
    "Sentence",
    "SentenceEncoder",
    "Settings",
    "Signal",
    "Signals",
    "SourceLocation",
    "SourcedSentence",
    "TextBatch",
    "TextBuilder",
    "TrainingContext",
    "TrainingText",
    "Words",
    "cache_by_word",
    "cached",
    "concatenate_ranges",
    "get_model_directory",
    "hookimpl",
    "is_saving_model",
    "log",
    "normalize_scores",
    "select_lazy_greedy",
    "stem_ids",
    "stop_stems",
]

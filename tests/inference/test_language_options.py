import json
import subprocess
import sys
from pathlib import Path

import pytest

from aes_core import Summarizer, register
from aes_core.model.directory import save_model
from aes_core.plugin import Combiner, QueryScorer
from factories import ARTICLE, SALIENCE_OVERRIDES, build_random_model

SPANISH_TEXT = "El puerto de la ciudad cierra y los puertos de la costa no."
NLTK_PROGRAM = """
import sys
from aes_core import Summarizer
summarizer = Summarizer.load("model")
text = "The pier repairs are late. Wheat prices rose."
assert summarizer.summarize(text, query="repairs").keywords
assert summarizer.summarize_together([text, text], query="repairs").keywords
print("nltk" in sys.modules)
"""


@pytest.mark.parametrize("options", [[], ["--together"]])
def test_abbreviations_file_prevents_a_split(aes, options):
    Path("abbreviations.txt").write_text("Zz.\n\nQq.\n")
    arguments = ["--abbreviations", "abbreviations.txt", "--sentences", 2, *options]
    assert len(aes("summarize", *arguments, stdin="Ask Qq. Moss today.").stdout.splitlines()) == 1


@pytest.mark.parametrize("options", [[], ["--together"]])
def test_language_option_applies_to_keywords(aes, options):
    result = aes("summarize", "--language", "en", "--format", "json", *options, stdin=SPANISH_TEXT)
    assert "de" in json.loads(result.stdout)["keywords"]


def test_language_applies_to_splitting():
    summarizer = Summarizer(build_random_model(), language="pl")
    assert len(summarizer.summarize("Miasta, np. Kraków, rosną.").ranking) == 1


@pytest.mark.parametrize(
    "options", [["--language", "xx"], ["--query-scorer", "xx"], ["--jobs", "2", "--together"]]
)
def test_invalid_option_exits_2(aes, options):
    assert aes("summarize", *options, stdin=ARTICLE).exit_code == 2


def test_query_scorer_can_be_replaced_on_a_trained_model(aes):
    @register
    class PositionScorer(QueryScorer):
        name = "position"

        def score(self, query):
            return [sentence.index == 1 for sentence in query.sentences]

    options = ["--query", "pier", "--query-scorer", "position"]
    assert aes("summarize", *options, stdin="The pier shut. Wheat rose.").stdout == "Wheat rose.\n"


def test_cluster_has_the_stem_ids_of_the_model_and_language():
    clusters = []

    @register
    class RecordingCombiner(Combiner):
        name = "recording"

        def combine(self, cluster, budget):
            clusters.append(cluster)
            return cluster.read(cluster.documents)[0].sentences

    model = build_random_model("stemmer=snowball", "combiner=recording")
    Summarizer(model).summarize_together([SPANISH_TEXT], query="los puertos generously")
    assert set(clusters[0].query_stem_ids) == set(map(model.stem_token, ["puertos", "generously"]))
    assert model.stem_token("los") in clusters[0].stop_stem_ids


def test_snowball_model_does_not_import_nltk():
    save_model(build_random_model(*SALIENCE_OVERRIDES, "stemmer=snowball"), Path("model"), "")
    assert subprocess.check_output([sys.executable, "-c", NLTK_PROGRAM], text=True) == "False\n"

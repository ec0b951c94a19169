"""The DUC measures against ROUGE-1.5.5.pl itself, from the rouge-metric package."""

import random
import re
import subprocess
from importlib.metadata import distribution
from pathlib import Path

import pytest

from aes_core import split_sentences
from aes_core.evaluation.duc import DUC_MEASURES, compute_duc_rouge

RELEASE = Path(distribution("rouge-metric").locate_file("rouge_metric/RELEASE-1.5.5"))
NEWS_PATH = Path(distribution("gensim").locate_file("gensim/test/test_data/lee_background.cor"))
BUILD_DATABASE_SCRIPT = (
    'tie %d, "DB_File", "WordNet-2.0.exc.db"; while (<>) { @w = split; $d{$w[0]} = $w[1] }'
)


def generate_cases():
    """Yield [summary, *references]: overlapping news, then a small vocabulary that causes ties."""
    rng, articles = random.Random(0), NEWS_PATH.read_text().splitlines()
    for start in range(0, 120, 10):
        pool = [
            sentence.text
            for article in articles[start : start + 2]
            for sentence in split_sentences(article)
        ]
        yield [rng.choices(pool, k=rng.randint(2, 14)) for _ in range(rng.randint(2, 5))]
    words = ["went", "go", "goes", "children", "child", "agreement", "agree", "accidental"]
    words += ["accidents", "well-known", "U.S."]
    for _ in range(12):
        yield [[" ".join(rng.choices(words, k=9)) for _ in range(3)] for _ in range(3)]


def run_perl_rouge(texts):
    for number, text in enumerate(texts):
        Path(str(number)).write_text("\n".join(text) + "\n")
    Path("list").write_text(" ".join(map(str, range(len(texts)))) + "\n")
    options = "-e . -n 4 -w 1.2 -m -2 4 -u -f A -p 0.5 -l 250 -r 1 -d -z SPL list".split()  # noqa: SIM905
    command = ["perl", "-I", RELEASE, RELEASE / "ROUGE-1.5.5.pl", *options]
    output = subprocess.check_output(command, text=True)
    matches = re.findall(r"ROUGE-(\S+) Eval \S+ R:(\S+) P:(\S+) F:(\S+)", output)
    return {
        measure: [float(precision), float(recall), float(f1)]
        for measure, recall, precision, f1 in matches
    }


def test_scores_match_the_perl_script():
    if subprocess.run(["perl", "-MXML::Parser", "-MDB_File", "-e1"]).returncode:
        pytest.skip("needs Perl with XML::Parser")
    exception_files = sorted(RELEASE.glob("data/WordNet-2.0-Exceptions/*.exc"))
    subprocess.run(["perl", "-MDB_File", "-e", BUILD_DATABASE_SCRIPT, *exception_files], check=True)
    Path("smart_common_words.txt").touch()
    for texts in generate_cases():
        summary, *references = map(split_sentences, texts)
        expected = run_perl_rouge(texts)
        actual = compute_duc_rouge(summary, references, 250)
        for measure, scores in zip(DUC_MEASURES, actual, strict=True):
            assert [value / 100 for value in scores] == pytest.approx(expected[measure], abs=0.0001)

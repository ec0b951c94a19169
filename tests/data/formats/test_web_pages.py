import pytest

from aes_core.data.formats.markup import extract_html_text

SENTENCE = "The county will reopen the railway between Alder Bay and Port Selwyn next year."
CITATION = "<li>Vane, Edith (1990). Lights of the North Coast. Retrieved 2019-03-02.</li>"


@pytest.mark.parametrize(
    "body",
    [
        f'<p>{SENTENCE}<sup><a href="#n1">[1]</a></sup></p><ol class="references">{CITATION}</ol>',
        f"<p>{SENTENCE}</p><h2>References</h2><div><ul>{CITATION}</ul></div>",
        f'<p>{SENTENCE}</p><section role="doc-bibliography"><ol>{CITATION}</ol></section>',
        f"<table><tr><td><p>{SENTENCE}</p></td><td>Club news</td></tr></table>",
        f"<table><tr><td>{SENTENCE}</td></tr></table>",
        f"<p>{SENTENCE}</p><table><tr><th>Year</th></tr><tr><td>1967</td></tr></table>",
        "<div>{}</div>".format(SENTENCE.replace(" Port", "\n   Port")),
        "<div>{}</div>".format(SENTENCE.replace(" Port ", "\n<b>Port</b>\n")),
        "<p>{}</p>".format(SENTENCE.replace(" Port ", "\x0bPort\n")),
        "<p>{}</p>".format(
            SENTENCE.replace("railway", '<a class="reference" href="x">railway</a>')
        ),
    ],
    ids=lambda body: "",
)
def test_page_has_only_its_sentence(body):
    assert extract_html_text(f"<body>{body}</body>", "a.html") == SENTENCE


def test_ruby_readings_are_removed():
    source = "<p><ruby>市<rp>(</rp><rt>し</rt><rp>)</rp></ruby>は橋を\nつくります。</p>"
    assert extract_html_text(source, "a.html") == "市は橋をつくります。"


def test_section_after_the_references_is_kept():
    source = f"<h2>References</h2><ul>{CITATION}</ul><h2>Plans</h2><p>{SENTENCE}</p>"
    assert extract_html_text(source, "a.html") == SENTENCE

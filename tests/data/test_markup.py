import pytest

from aes_core import InputError, split_sentences
from aes_core.data.formats.markup import extract_html_text, extract_markdown_text
from factories import ARTICLE

SENTENCE = "The council voted to close the ferry terminal after a long debate."


def split_html(source):
    text = extract_html_text(source, "a.html")
    return [" ".join(sentence.text.split()) for sentence in split_sentences(text)]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (f"A.\n\n<div>\n{ARTICLE}\n</div>\n\n<!-- note -->\n\nB.", f"A.\n\n{ARTICLE}\n\nB."),
        (f"---\n\n{SENTENCE}\n\n---\n\nEnd.", f"{SENTENCE}\n\nEnd."),
        (f"---\n{SENTENCE}\n---\nEnd.", f"{SENTENCE}\n\nEnd."),
        ("---\nNote: it closed.\n\nStaff left.\n\n---\n", "Note: it closed.\n\nStaff left."),
        ("---\ntitle: Pier\ntags:\n- a\n\nauthor:\n  name: B.\n---\nEnd.", "End."),
        ("Title\n---\nEnd.", "End."),
        ("The pier is closed<br>until<BR />May.", "The pier is closed until May."),
        (f"<br>\n{SENTENCE}", SENTENCE),
        (f"<pre>\n{SENTENCE}\n</pre>", SENTENCE),
        ("", ""),
    ],
    ids=lambda value: "",
)
def test_markdown_prose(source, expected):
    assert extract_markdown_text(source, "a.md") == expected


def test_nested_markdown_list_is_complete():
    items = [f"Level {depth}." for depth in range(40)]
    source = "".join(f"{'  ' * depth}- {item}\n" for depth, item in enumerate(items))
    assert extract_markdown_text(f"{source}\nEnd.", "a.md").split("\n\n") == [*items, "End."]


def test_markdown_exceeding_the_depth_limit_is_rejected():
    with pytest.raises(InputError, match=r"a\.md: nesting exceeds"):
        extract_markdown_text(">" * 5000 + " Deep.", "a.md")


@pytest.mark.parametrize(
    "template",
    ["<font size=2>{}<br>\n", "<div>{}\n", "<div><span><b>{}\n", "<p><font>{}\n", "<ul><li>{}\n"],
)
def test_unclosed_html_tags_lose_no_text(template):
    sentences = [f"Line {number} tells of the ferry." for number in range(400)]
    assert split_html("<body>" + "".join(map(template.format, sentences))) == sentences


def test_paragraph_inside_deep_html_wrappers():
    source = f"{'<div>' * 3000}<p>{SENTENCE}</p>{'</div>' * 3000}<p>Staff move in May.</p>"
    assert split_html(source) == [SENTENCE, "Staff move in May."]


@pytest.mark.parametrize("tag", ["p", "div"])
@pytest.mark.parametrize("line_break", ["<br>", "<br/>\n"])
def test_html_line_break_inside_a_sentence(tag, line_break):
    content = SENTENCE.replace(" after ", f"{line_break}after ")
    assert split_html(f"<{tag}>{content}</{tag}>") == [SENTENCE]


def test_consecutive_html_line_breaks_end_a_paragraph():
    assert split_html(f"<p>Ferry news<br><br>{SENTENCE}</p>") == ["Ferry news", SENTENCE]


def test_preformatted_prose_is_kept():
    wrapped = SENTENCE.replace(" after ", "\nafter ")
    source = f"<body><pre>{wrapped}\n\f\nStaff move in May.</pre><p>A script made this page.</p>"
    assert split_html(source) == [SENTENCE, "Staff move in May.", "A script made this page."]


@pytest.mark.parametrize("code", ["x = load(path)  # Read it.", "<code>Not prose.</code>", "ls -l"])
def test_preformatted_code_is_dropped(code):
    assert extract_html_text(f"<body><p>{ARTICLE}</p><pre>{code}</pre>", "a.html") == ARTICLE


def test_page_with_only_preformatted_text():
    assert "no punctuation" in extract_html_text("<body><pre>no punctuation</pre>", "a.html")


def test_wrapper_of_the_article_is_kept_whatever_its_class():
    body = f'<ul class="toc"><li>Contents of this page.</li></ul><p>{ARTICLE}</p>'
    text = extract_html_text(f'<body><div class="content toc">{body}</div></body>', "a.html")
    assert text.split() == ARTICLE.split()

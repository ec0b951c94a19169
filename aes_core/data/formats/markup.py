"""Prose extraction from Markdown and HTML: paragraphs and list items, separated by blank lines."""

import re
import warnings
from collections import Counter
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from aes_core.data.formats.files import MAX_NESTING_DEPTH, make_depth_error
from aes_core.text.source import get_line_separator

if TYPE_CHECKING:
    from markdown_it.token import Token

# A leading "---" is a thematic break unless only YAML mapping lines follow it.
_YAML_KEY_LINE = r"""["']?[\w.:/@$ -]{1,40}?["']?:(?:[ \t].*)?\n"""
_FRONT_MATTER = re.compile(
    rf"\A---+[ \t]*\n(?:#.*\n)*+(?>{_YAML_KEY_LINE})"
    rf"(?>{_YAML_KEY_LINE}|(?:[ \t#\]}}-].*)?\n)*?(?:---+|\.\.\.)[ \t]*(?:\n|\Z)"
)
_SENTENCE_END = re.compile(r"""[\w)"'”’][.!?]["'”’)]?(?:\s|$)|[。！？।؟]""")
_CODE_SYMBOL = re.compile(r"[=(){}\[\]<>_$#\\|;*`]")
_MAX_CODE_SYMBOL_FRACTION = 0.04

_NON_PROSE_XPATH = "//h1|//h2|//h3|//h4|//h5|//h6|//figcaption|//nav"
_REFERENCE_CLASSES = (
    "references",
    "reference",
    "reflist",
    "refbegin",
    "ref-list",
    "bibliography",
    "footnotes",
    "footnote-reference",
    "footnote-ref",
    "citation",
    "hatnote",
    "navbox",
    "infobox",
    "ambox",
    "noprint",
    "mw-editsection",
    "thumbcaption",
    "headerlink",
    "toc",
)
_MAX_ANNOTATION_PARAGRAPH_FRACTION = 0.9
_ANNOTATION_XPATH = (
    "//rt|//rp|//rtc|//sup[.//a[starts-with(@href, '#')] or (.//a and starts-with(., '['))]"
    "|//*[@role='doc-bibliography' or @role='doc-endnotes' or @role='doc-noteref']"
)
_REFERENCES_HEADING = re.compile(
    r"(?i)\W*(?:[\d.]+\s+)?(?:references|bibliography|works cited|citations|footnotes"
    r"|external links|further reading|einzelnachweise|literatur|weblinks|références|bibliographie"
    r"|referencias|bibliografía|enlaces externos|примечания|литература|参考文献|脚注)\W*"
)
_HEADING_TAGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_TEXT_LEVEL_TAGS = (
    *("abbr", "acronym", "b", "bdi", "big", "cite", "data", "dfn", "em", "font", "i", "ins", "kbd"),
    *("mark", "nobr", "q", "rb", "ruby", "samp", "small", "strong", "sub", "sup", "time", "tt"),
    *("u", "var", "wbr"),
)
_TABLE_TAGS = ("table", "thead", "tbody", "tfoot", "tr", "td", "th", "caption")
_SOURCE_LINE_END = re.compile(r"(?<![ \t])[ \t]*+[\r\n][ \t\r\n]*")
# lxml parses these, but rejects them in assigned text.
_NON_XML_CHARACTER = re.compile(
    r"[\x01-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&#0*(?:[1-8]|1[124-9]|2\d|3[01]);|&#x0*1?[0-9a-fA-F];"
)
_MIN_PROSE_CELL_LENGTH = 60
_BLOCK_TAG = re.compile(r"(?i)</?(?:br|p|div|li|dd|dt|td|blockquote|section|center)\b")
_INLINE_TAGS = frozenset(
    {"a", "b", "big", "em", "font", "i", "nobr", "s", "small", "span", "strong", "tt", "u"}
)
# libxml2 silently stops parsing at a depth of 256.
_MAX_HTML_DEPTH = 250
_MAX_UNWRAPPED_TAG_COUNT = 20
# trafilatura ends both lines and paragraphs with "\n". This symbol marks the former.
_LINE_BREAK = "\N{SYMBOL FOR LINE FEED}"


def extract_markdown_text(source: str, name: str) -> str:
    """Return the prose of the Markdown `source`, without front matter, headings, code or tables.

    Raises:
        InputError: Blocks are nested too deeply. The message cites the file `name`.
    """
    from markdown_it import MarkdownIt
    from mdit_py_plugins.footnote import footnote_plugin

    # The parser silently drops blocks at `maxNesting`, so reaching that level is an error.
    parser = MarkdownIt(options_update={"maxNesting": MAX_NESTING_DEPTH + 1})
    parser.enable(["table", "strikethrough"]).use(footnote_plugin)
    tokens = parser.parse(_FRONT_MATTER.sub("", source))
    if any(token.level >= MAX_NESTING_DEPTH for token in tokens):
        raise make_depth_error(name)
    paragraphs = []
    for token, next_token in pairwise([*tokens, *tokens[-1:]]):
        if token.type == "html_block":
            paragraphs.append(extract_html_text(token.content, name))
        elif token.type == "paragraph_open" or _is_prose_above_rule(token, next_token):
            paragraphs.append("".join(map(_get_inline_text, next_token.children or ())).strip())
    return "\n\n".join(filter(None, paragraphs))


def _is_prose_above_rule(token: "Token", next_token: "Token") -> bool:
    """CommonMark parses a paragraph directly above "---" as a heading."""
    is_underlined = token.type == "heading_open" and token.markup == "-"
    return is_underlined and next_token.content.endswith((".", "。"))


def _get_inline_text(token: "Token") -> str:
    if token.type in ("text", "code_inline"):
        return token.content
    is_block_tag = token.type == "html_inline" and _BLOCK_TAG.match(token.content)
    return " " if is_block_tag or token.type in ("softbreak", "hardbreak") else ""


def extract_html_text(source: str, name: str) -> str:
    """Return the main text of the HTML `source`, without headings, code, captions or menus.

    Raises:
        InputError: Elements are nested too deeply. The message cites the file `name`.
    """
    if (tree := _parse_html(source, name)) is None:
        return ""
    from trafilatura import extract

    _remove_annotations(tree)
    _unwrap_text_level_elements(tree)
    _join_source_lines(tree)
    _flatten_tables(tree)
    _mark_line_breaks(tree)
    _convert_preformatted_prose(tree)
    # The remaining <pre> elements are code, which is kept only if the page has nothing else.
    for xpath in (f"{_NON_PROSE_XPATH}|//pre", _NON_PROSE_XPATH):
        if text := extract(tree, include_comments=False, prune_xpath=xpath):
            text = "\n\n".join(filter(None, map(str.strip, text.splitlines())))
            return "\n".join(filter(None, map(str.strip, text.split(_LINE_BREAK))))
    return ""


def extract_html_lines(source: str, name: str, excluded_xpath: str) -> str:
    """Return all visible text of the HTML `source`, outside the elements at `excluded_xpath`.

    Raises:
        InputError: Elements are nested too deeply. The message cites the file `name`.
    """
    if (tree := _parse_html(source, name)) is None:
        return ""
    for element in tree.xpath(f"//head|//script|//style|//rt|//rp|{excluded_xpath}"):
        element.drop_tree()
    _join_source_lines(tree)
    for element in tree.iter("br"):
        element.tail = "\n" + (element.tail or "")
    for element in tree.iter("p", "div", "li", "td", "th", "blockquote", "pre", *_HEADING_TAGS):
        element.text, element.tail = f"\n\n{element.text or ''}", f"\n\n{element.tail or ''}"
    return "\n".join(" ".join(line.split()) for line in tree.text_content().split("\n"))


def _remove_annotations(tree: Any) -> None:
    """Remove ruby readings, footnote markers, reference lists and navigation boxes."""
    elements, paragraph_count = tree.xpath(_ANNOTATION_XPATH), tree.xpath("count(//p)")
    for element in tree.xpath("//body//*[@class]"):
        # Sphinx gives the class "reference" to ordinary links, and "citation" may be inline.
        is_inline = element.tag in ("a", "span", "cite") and "noprint" not in element.classes
        if set(element.classes).isdisjoint(_REFERENCE_CLASSES) or (
            is_inline and {"reference", "citation"} & set(element.classes)
        ):
            continue
        # A class such as "toc" may also set the layout of the element around the article.
        if element.xpath("count(.//p)") <= _MAX_ANNOTATION_PARAGRAPH_FRACTION * paragraph_count:
            elements.append(element)
    for heading in tree.iter(*_HEADING_TAGS):
        if _REFERENCES_HEADING.fullmatch(heading.text_content().replace("[edit]", "")):
            # MediaWiki wraps each heading in a <div>.
            if "mw-heading" in heading.getparent().classes:
                heading = heading.getparent()
            for sibling in heading.itersiblings("*"):
                if sibling.tag in _HEADING_TAGS or "mw-heading" in sibling.classes:
                    break
                elements += sibling.iter("ol", "ul", "dl")
    for element in dict.fromkeys(elements):
        if element.getparent() is not None:
            element.drop_tree()


def _unwrap_text_level_elements(tree: Any) -> None:
    """Keep only the text of the inline elements at which trafilatura may split a sentence."""
    from lxml.etree import strip_tags

    for element in tree.xpath("//code[not(ancestor::pre or pre)]"):
        element.tag = "samp"
    for element in tree.iter("q"):
        element.text, element.tail = f"“{element.text or ''}", f"”{element.tail or ''}"
    strip_tags(tree, *_TEXT_LEVEL_TAGS)


def _join_source_lines(tree: Any) -> None:
    """Replace each line end outside <pre> as a browser does."""

    def get_separator(match: re.Match[str]) -> str:
        text, start, end = match.string, match.start(), match.end()
        return get_line_separator(text[start - 1 : start], text[end : end + 1])

    for element in tree.xpath("//*[not(ancestor::pre)]"):
        if element.text and element.tag != "pre":
            element.text = _SOURCE_LINE_END.sub(get_separator, element.text)
        if element.tail:
            element.tail = _SOURCE_LINE_END.sub(get_separator, element.tail)


def _flatten_tables(tree: Any) -> None:
    """Convert tables to blocks. If the page has sentences, remove the cells that are data."""
    has_sentences = bool(_SENTENCE_END.search(" ".join(tree.xpath("//body//text()"))))
    for element in reversed(list(tree.iter(*_TABLE_TAGS))):
        if element.tag not in ("td", "th", "caption"):
            element.tag = "div"
            continue
        text = " ".join(element.itertext()).strip()
        is_prose = len(text) >= _MIN_PROSE_CELL_LENGTH or (
            _SENTENCE_END.search(element.text_content()) and len(text.split()) != 1
        )
        if has_sentences and not is_prose and not _SENTENCE_END.search(text[-1:]):
            element.drop_tree()
        else:
            has_blocks = element.xpath("boolean(.//p|.//div|.//pre|.//ul|.//ol|.//dl)")
            element.tag = "div" if has_blocks else "p"


def _parse_html(source: str, name: str) -> Any:
    """Return the lxml tree. While it is truncated, unwrap the most nested tag and parse again."""
    # urllib3, which trafilatura imports, warns about its optional SOCKS dependency.
    with warnings.catch_warnings(action="ignore"):
        from trafilatura import load_html

    source = _NON_XML_CHARACTER.sub(" ", source)
    for _ in range(_MAX_UNWRAPPED_TAG_COUNT):
        # trafilatura rejects a fragment that is not inside <html>.
        if (tree := load_html(f"<html>{source}")) is None:
            return None
        deepest = tree.xpath(f"(/{'/'.join('*' * _MAX_HTML_DEPTH)})[1]")
        if not deepest:
            return tree
        tag_counts = Counter(element.tag for element in deepest[0].iterancestors())
        # Inline tags go first, since an unclosed one prevents a <p> from closing the previous <p>.
        tag = max(tag_counts, key=lambda tag: (tag in _INLINE_TAGS, tag_counts[tag]))
        replacement = "" if tag in _INLINE_TAGS else "<p>"
        source = re.sub(rf"(?i)</?{re.escape(tag)}(?=[\s/>])[^<>]*>", replacement, source)
    raise make_depth_error(name)


def _mark_line_breaks(tree: Any) -> None:
    """Mark each single <br>, which may be inside a sentence. Consecutive ones end a paragraph."""
    for element in tree.xpath("//br[not(ancestor::pre)]"):
        previous, following = element.getprevious(), element.getnext()
        if previous is not None and previous.tag == "br" and not (previous.tail or "").strip():
            continue
        tail = element.tail or ""
        if tail.strip() or (following is not None and following.tag in _INLINE_TAGS):
            element.tail = _LINE_BREAK + tail.lstrip()


def _convert_preformatted_prose(tree: Any) -> None:
    """Replace each <pre> that has sentences and few code symbols with paragraphs."""
    for element in tree.xpath("//pre[not(.//code or parent::code)]"):
        for line_break in element.iter("br"):
            line_break.tail = "\n" + (line_break.tail or "")
        text = element.text_content()
        # Runs of one symbol are underlines and rules.
        symbol_count = len(_CODE_SYMBOL.findall(re.sub(r"([=_*#])\1{3,}", "", text)))
        if _SENTENCE_END.search(text) and symbol_count <= _MAX_CODE_SYMBOL_FRACTION * len(text):
            element.clear(keep_tail=True)
            element.tag = "div"
            for block in re.split(r"\n\s*\n", text.strip()):
                paragraph = element.makeelement("p")
                paragraph.text = block.replace("\n", _LINE_BREAK)
                element.append(paragraph)

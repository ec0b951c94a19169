"""The author's own text in an email: no headers, attachments, quoted replies or signature."""

import re
from io import BytesIO
from typing import TYPE_CHECKING, BinaryIO

from aes_core.data.formats.files import MEGABYTE, NoTextError, decode_stream, make_depth_error
from aes_core.data.formats.markup import extract_html_lines
from aes_core.text.sentences import validate_text

if TYPE_CHECKING:
    from email.message import Message

MAX_EMAIL_BYTE_COUNT = 50 * MEGABYTE

_QUOTED_HTML_XPATH = (
    "//blockquote[@type='cite' or contains(@class, 'gmail_quote')]"
    "|//*[contains(@class, 'gmail_signature') or contains(@class, 'moz-signature')]"
    "|//*[contains(@class, 'yahoo_quoted')]"
)
_ATTRIBUTION_VERBS = "wrote|writes|schrieb|a écrit|escribió|escreveu|ha scritto|schreef|skrev|пишет"
# "On Monday, 4 May 2026, Lena <lena@example.org> wrote:", which may be wrapped once.
_ATTRIBUTION = re.compile(
    r"(?m)^(?:(?:On|Am|Le|El|Em|Il|Op|Den) (?=.{0,80}\d:\d\d|.{0,200}\n?.{0,200}@)"
    r".{0,200}\n?.{0,200}?"
    rf"\b(?:{_ATTRIBUTION_VERBS})\b.{{0,100}}:|.{{0,200}}(?:{_ATTRIBUTION_VERBS}|@.{{0,60}}>) ?:"
    r"(?=\s{1,4}>)) *$"
)
# Outlook quotes a message without a prefix, below a copy of its headers.
_HEADER_BLOCK = re.compile(
    r"(?m)^(?:-{2,}[^\n-]{5,40}-{2,}\s{1,4}|_{10,}\s{1,4}|Begin forwarded message:\s{1,4})?"
    r"\*?(?:From|Von|De|Da|Van|Fra|Från|Od|От|发件人|差出人) ?[:：].*\n"
    r"(?=(?:.+\n){0,8}\*?(?:Subject|Betreff|Objet|Asunto|Assunto|Oggetto|Onderwerp|Emne|Ämne|Temat"
    r"|Тема|主题|件名) ?[:：])(?:\*?[\w ]{1,15}[:：].*(?:\n|\Z)(?:[ \t]+\S.*\n)*){2,}"
)
_FORWARD_SUBJECT = re.compile(r"(?i)\s*(?:fwd?|wg|tr|rv|enc):")
_QUOTED_LINE = re.compile(r"(?m)^ {0,3}>(?!From ).*\n?")
_SIGNATURE = re.compile(r"(?m)^-- $|^--\n(?=(?:.*\n){0,8}.*\Z)|^Sent from my .{1,30}$")
# Only capitalized names may follow a comma, so "Hi Bo, the deal is signed!" is content.
_GREETING = re.compile(
    r"\A\s*(?i:hi|hello|hey|dear|good (?:morning|afternoon|evening|day))\b[^\n.?,:!]{0,40}"
    r"(?:, [A-Z]\w+(?: (?:and|[A-Z]\w+))*){0,5}[,:!] *\n"
)
_CLOSING = re.compile(
    r"(?im)^(?:(?:best|kind|warm) (?:regards|wishes)|regards|best|cheers|(?:many )?thanks"
    r"|(?:yours )?sincerely), *\n(?:\s*+[^\n?]{0,50}[^\s.?!] *$){0,6}\s*\Z"
)


def extract_email_text(file: BinaryIO, name: str) -> str:
    """Return the body of the message `file`. A forwarded message is part of the body.

    Raises:
        InputError: The message has no text part, or is too deeply nested. The error cites `name`.
    """
    from email import policy
    from email.parser import BytesParser

    source = file.read().removeprefix(b"\xef\xbb\xbf").lstrip()
    if b"\n" not in source:
        source = source.replace(b"\r", b"\n")
    if re.search(rb"(?im)^Content-Transfer-Encoding: *quoted-printable", source):
        # RFC 2045 allows padding after a soft line break, which the standard library keeps.
        source = re.sub(rb"(?m)=[ \t]+(?=\r?$)", b"=", source)
    try:
        # The default policy raises exceptions for some malformed headers.
        message = BytesParser(policy=policy.compat32).parsebytes(source)
        parts = _find_body_parts(message)
    except RecursionError:
        raise make_depth_error(name) from None
    if not parts:
        raise NoTextError(f"{name} is encrypted, or has only attachments. Export its text first.")
    text = "\n\n".join(_decode_part(part, name) for part in parts)
    is_forward = bool(_FORWARD_SUBJECT.match(str(message.get("Subject", ""))))
    if is_forward:
        text = re.sub(r"(?m)^> ?", "", text)
    # A forward keeps the first embedded message, and drops the replies that it quotes.
    messages = _HEADER_BLOCK.split(text)[: 2 if is_forward else 1]
    return "\n\n".join(filter(None, map(_remove_boilerplate, messages)))


def _find_body_parts(part: "Message") -> list["Message"]:
    """Return the inline text parts. Among alternatives, prefer plain text that is not blank."""
    if part.get_content_disposition() == "attachment" and not part.is_multipart():
        return []
    if not part.is_multipart():
        return [part] if part.get_content_type() in ("text/plain", "text/html") else []
    children: list[Message] = part.get_payload()  # type: ignore[assignment]
    groups = list(filter(None, map(_find_body_parts, children)))
    if part.get_content_subtype() == "alternative":
        groups = [group for group in groups if str(group[0].get_payload()).strip()][:1] or groups
    return [child for group in groups for child in group]


def _decode_part(part: "Message", name: str) -> str:
    content: bytes = part.get_payload(decode=True)  # type: ignore[assignment]
    charset = part.get_content_charset() or "utf-8"
    try:
        # Mail programs label Windows-1252 as Latin-1.
        text = content.decode("cp1252" if charset == "iso-8859-1" else charset)
    except (LookupError, ValueError):
        with decode_stream(BytesIO(content), name) as stream:
            text = stream.read()
    validate_text(text, name)
    text = text.replace("\r\n", "\n")
    if part.get_content_subtype() == "html":
        return extract_html_lines(text, name, _QUOTED_HTML_XPATH)
    if str(part.get_param("format")).lower() == "flowed":
        # RFC 3676: a trailing space marks a soft line break.
        separator = "" if str(part.get_param("delsp")).lower() == "yes" else " "
        text = re.sub(r"(?m)^(?!>|-- $)(.*) \n(?![>\n])", rf"\1{separator}", text)
    return text


def _remove_boilerplate(text: str) -> str:
    text = _QUOTED_LINE.sub("\n", _ATTRIBUTION.sub("", text))
    text = re.sub(r"\n{3,}", "\n\n", text).rstrip("\n")
    text = _SIGNATURE.split(text, maxsplit=1)[0].rstrip()
    return _CLOSING.sub("", _GREETING.sub("", text)).strip() or text.strip()

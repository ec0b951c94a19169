import time
from email.message import EmailMessage
from io import BytesIO
from pathlib import Path

import pytest

from aes_core import InputError, read_documents
from aes_core.data.formats import mail

BODY = "The café opens in June. Please pack your desk by Friday."
HEADERS = "From: Bo <bo@example.org>\nSent: 4 May 2026 09:12\nTo: Ann\nSubject: Move\n"


def build_message(body, subject="Re: Move", **options):
    message = EmailMessage()
    message["From"], message["Subject"] = "ann@example.org", subject
    message.set_content(body, **options)
    return message


def read_message(message, name="a.eml"):
    Path(name).write_bytes(message.as_bytes())
    return next(read_documents(name)).text


@pytest.mark.parametrize("name", ["a.eml", "a.txt"])
@pytest.mark.parametrize("charset", ["utf-8", "iso-8859-1"])
@pytest.mark.parametrize("transfer_encoding", ["8bit", "quoted-printable", "base64"])
def test_body_is_decoded(name, charset, transfer_encoding):
    message = build_message(BODY, charset=charset, cte=transfer_encoding)
    assert read_message(message, name) == BODY


@pytest.mark.parametrize(
    "body",
    [
        f"{BODY}\n\nOn Mon, 4 May 2026 at 09:12, Bo <bo@example.org>\nwrote:\n\n> When?\n> Where?",
        f"Bo wrote:\n> When?\n\n{BODY}",
        f"{BODY}\n\nAm 04.05.2026 um 09:12 schrieb Bo:\n> Wann?",
        f"{BODY}\n\n-----Original Message-----\n{HEADERS}\nWhen?",
        f"{BODY}\n\n________________________________\n{HEADERS}\nWhen?",
        f"{BODY}\n\n-- \nAnn Lee\nHarbour Trust",
        f"Hi all,\n\n{BODY}\n\nBest regards,\nAnn Lee",
    ],
    ids=["top", "bottom", "German", "Outlook", "Outlook rule", "signature", "greeting"],
)
def test_quotes_and_signature_are_removed(body):
    assert read_message(build_message(body)) == BODY


@pytest.mark.parametrize(
    "body",
    [
        "On 4 May the inspector wrote:\nThe pier is unsafe.",
        "Thanks,\nthe pier opens in May.",
        "Good news: the contract is signed!\n\nWork starts in May.",
        "Hi Bo, the contract is signed!\n\nWork starts in May.",
        "Your trip:\nFrom: Oslo\nTo: Bergen\nDate: 4 May 2026\n\nBring a coat.",
    ],
)
def test_text_that_resembles_a_quote_is_kept(body):
    assert read_message(build_message(body)) == body


@pytest.mark.parametrize("greeting", ["Good morning,", "Hi, Bo!", "Dear Ann, Bo and Cy Lee:"])
def test_greeting_is_removed(greeting):
    assert read_message(build_message(f"{greeting}\n\n{BODY}")) == BODY


def test_indented_lines_after_a_closing_cause_no_backtracking():
    body = f"{BODY}\n\nThanks,\n" + f"{' ' * 16}Ann\n" * 7 + "This email is confidential."
    start_time = time.process_time()
    mail.extract_email_text(BytesIO(build_message(body).as_bytes()), "a.eml")
    assert time.process_time() - start_time < 1


def test_forwarded_message_is_kept():
    body = f"See below.\n\n---------- Forwarded message ---------\n{HEADERS}\n{BODY}"
    assert read_message(build_message(body, "Fwd: Move")) == f"See below.\n\n{BODY}"


def test_html_body_without_its_quote():
    page = f'<style>p {{}}</style><div>{BODY}</div><blockquote type="cite">When?</blockquote>'
    assert read_message(build_message(page, subtype="html")) == BODY


def test_alternatives_and_attachments_are_not_read():
    message = build_message(BODY)
    message.add_alternative(f"<p>{BODY}</p>", subtype="html")
    message.add_attachment("An attachment.", filename="notes.txt")
    assert read_message(message) == BODY


@pytest.mark.parametrize("line_end", ["\r", "\r\n", " \n"])
def test_soft_line_break_with_any_line_end(line_end):
    headers = "Content-Transfer-Encoding: quoted-printable\n\n"
    source = f"{headers}The car par=\nk is closed."
    source = source.replace("=\n", "= \n") if " " in line_end else source.replace("\n", line_end)
    Path("a.eml").write_bytes(source.encode())
    assert next(read_documents("a.eml")).text == "The car park is closed."


def test_flowed_lines_are_joined():
    message = build_message("We move to \nPort Selwyn.", params={"format": "flowed"})
    assert read_message(message) == "We move to Port Selwyn."


def test_message_without_text_is_rejected():
    with pytest.raises(InputError, match="is encrypted"):
        read_message(build_message(b"0", maintype="application", subtype="pkcs7-mime"))


def test_message_past_the_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(mail, "MAX_EMAIL_BYTE_COUNT", 100)
    with pytest.raises(InputError, match="over the limit"):
        read_message(build_message(BODY))

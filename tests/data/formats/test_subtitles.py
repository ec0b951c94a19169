import json
from pathlib import Path

import pytest

from aes_core import InputError, read_documents

SRT = """1
00:00:01,000 --> 00:00:04,200
The town will replace the footbridge

2
00:00:04,300 --> 00:00:07,900
before November. <i>Engineers found</i>

3
01:00:08,500 --> 01:00:11,500
{\\an8}cracks &amp; rust.
[music] It was built in
1960

4
01:00:11,600 --> 01:00:13,000
by the county.
"""
VTT = """WEBVTT - Talk

NOTE A comment.

first
00:01.000 --> 00:04.200 align:start
The town<00:00:02.000><c> will</c><00:00:03.000> replace the footbridge

NOTE Another
comment.

second
00:04.300 --> 00:07.900
before November. Engineers found

01:00:08.500 --> 01:00:13.000
cracks &amp; rust. It was built in 1960 by the county.
"""


def read_cues(*cues):
    blocks = (f"00:0{index}.000 --> 00:0{index + 1}.000\n{cue}" for index, cue in enumerate(cues))
    Path("a.vtt").write_text("\n\n".join(["WEBVTT", *blocks]))
    return next(read_documents("a.vtt")).text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "content"), [("a.srt", SRT), ("a.vtt", VTT), ("a.txt", SRT)])
def test_sentences_have_their_start_times(aes, name, content, encoding):
    Path(name).write_text(content, encoding, newline="\r\n")
    output = json.loads(aes("summarize", name, "--ratio", "1", "--format", "json").stdout)
    assert [(sentence["start_time"], sentence["text"]) for sentence in output["sentences"]] == [
        (1, "The town will replace the footbridge before November."),
        (4.3, "Engineers found cracks & rust."),
        (3608.5, "It was built in 1960 by the county."),
    ]


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        (["<v Ann>We close", "<v Ann>in May", "<v.loud Bo>No"], "Ann: We close in May\n\nBo: No"),
        (["Ann Lee: We close", "Ann Lee: in May."], "Ann Lee: We close in May."),
        (["- Is it shut?\n- Yes."], "Is it shut?\n\nYes."),
        (["we close", "we close\nin May", "in May", "in May\nfor now"], "we close in May for now"),
        (["No.", "No."], "No. No."),
        (["新しい橋を", "つくります。"], "新しい橋をつくります。"),
    ],
    ids=["voices", "labels", "dashes", "scrolling", "repetition", "Japanese"],
)
def test_cues_are_joined_by_turn(cues, expected):
    assert read_cues(*cues) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [("Plain text.", "no subtitle timings"), (SRT.replace("04,200", "x"), "line 2")],
)
def test_malformed_subtitles_are_rejected(content, message):
    Path("a.srt").write_text(content)
    with pytest.raises(InputError, match=message):
        list(read_documents("a.srt"))

"""Summaries formatted as plain text, JSON lines, CSV or an HTML page that explains them."""

import base64
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from io import BytesIO
from itertools import islice, tee
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from aes_core.arrays import normalize_scores
from aes_core.console import escape_control_characters
from aes_core.data.formats.row import find_field, get_text_field_names
from aes_core.data.records import Document
from aes_core.inference.scoring import ScoredDocument
from aes_core.inference.summary import Summary
from aes_core.interfaces.extraction import ScoredSentence, SourcedSentence
from aes_core.tables import format_table
from aes_core.text.blocks import SPEAKER_LABEL
from aes_core.text.sentences import Sentence, get_sentence_position
from aes_core.text.tokens import find_token_offsets

_TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"


@dataclass(frozen=True)
class SummaryRecord:
    """A `summary` with the `id` and the `documents` of its input."""

    id: str | int
    documents: Sequence[Document]
    summary: Summary[Any]

    def get_row_fields(self) -> Mapping[str, Any]:
        """Return the fields of the input's corpus row, or none unless it is exactly one row."""
        fields = self.documents[0].fields if self.documents else {}
        return fields if all(document.fields is fields for document in self.documents) else {}


def convert_sentence_to_dict(sentence: ScoredSentence) -> dict[str, Any]:
    """Return the fields of `sentence` for JSON, with `speaker` only if it has one."""
    return {key: value for key, value in asdict(sentence).items() if value is not None}


def format_json(records: Iterable[SummaryRecord], text_field: str | None = None) -> Iterator[str]:
    """Yield one JSON line for each of `records`, with its row's fields except `text_field`."""
    for record in records:
        sentences = list(map(convert_sentence_to_dict, record.summary.sentences))
        for sentence in sentences:
            if "document" in sentence:
                sentence["source"] = record.documents[sentence["document"]].id
            location = record.documents[sentence.get("document", 0)].get_location(sentence["start"])
            sentence |= location.get_fields()
        line: dict[str, Any] = {
            "id": record.id,
            "summary": record.summary.text,
            "sentences": sentences,
            "keywords": record.summary.keywords,
        }
        fields = dict(record.get_row_fields())
        fields.pop(find_field(fields, get_text_field_names(text_field)) or "", None)
        if "id" in fields and str(fields["id"]) == str(record.id):
            del fields["id"]
        yield json.dumps(line | _convert_to_json(_rename_fields(fields, line))) + "\n"


def format_csv(records: Iterable[SummaryRecord]) -> Iterator[str]:
    """Yield a header, and for each of `records` its row's fields, or its id, and its summary."""
    columns: dict[str, None] = {}
    # A later row may add a column, so the rows wait on disk until the header is known.
    with TemporaryFile("w+", encoding="ascii") as row_file:
        for record in records:
            fields = _rename_fields(record.get_row_fields() or {"id": record.id}, ["summary"])
            columns |= dict.fromkeys(fields)
            fields["summary"] = "\n".join(map(_prefix_speaker, record.summary.sentences))
            row_file.write(json.dumps(_convert_to_json(fields)) + "\n")
        header = [*columns, "summary"]
        yield format_table([header], "csv") + "\n"
        row_file.seek(0)
        for row in map(json.loads, row_file):
            yield format_table([[_format_cell(row.get(name)) for name in header]], "csv") + "\n"


def _rename_fields(fields: Mapping[str, Any], reserved_names: Iterable[str]) -> dict[str, Any]:
    """Return `fields`, with the prefix "input_" on each name that is in `reserved_names`."""
    new_names = {}
    for name in filter(fields.__contains__, reserved_names):
        new_names[name] = f"input_{name}"
        while new_names[name] in fields:
            new_names[name] = f"input_{new_names[name]}"
    return {new_names.get(name, str(name)): value for name, value in fields.items()}


def _convert_to_json(value: Any) -> Any:
    """Replace NaN and infinity with None, and dates, decimals and bytes with strings."""
    match value:
        case float():
            return value if math.isfinite(value) else None
        case str() | int() | None:
            return value
        case bytes():
            return base64.b64encode(value).decode()
        case Mapping():
            return {str(key): _convert_to_json(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_convert_to_json, value))
    return str(value)


def _format_cell(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _prefix_speaker(sentence: Sentence) -> str:
    """Return the text of `sentence`, after its speaker's name unless it has that label already."""
    label = SPEAKER_LABEL.match(sentence.text.lstrip()) if sentence.speaker else None
    if not sentence.speaker or (label and label["name"] == sentence.speaker):
        return sentence.text
    return f"{sentence.speaker}: {sentence.text}"


def format_text(records: Iterable[SummaryRecord]) -> Iterator[str]:
    """Yield one line per sentence of `records`, under a header if there are several."""
    records, lookahead = tee(records)
    needs_headers = len(list(islice(lookahead, 2))) > 1
    del lookahead  # Otherwise `tee` would buffer every record.
    for record in records:
        lines = [_format_sentence(sentence, record) for sentence in record.summary.sentences]
        if needs_headers:
            lines = [f"==> {record.id} <==", *lines, ""]
        yield "".join(escape_control_characters(" ".join(line.split())) + "\n" for line in lines)


def _format_sentence(sentence: ScoredSentence, record: SummaryRecord) -> str:
    if not isinstance(sentence, SourcedSentence):
        return _prefix_speaker(sentence)
    source = record.documents[sentence.document].id
    return f"{_prefix_speaker(sentence)} [{source}:{sentence.start}-{sentence.end}]"


def render_template(path: Path, **values: object) -> Iterator[str]:
    """Yield the chunks of the Jinja template `path`, filled with the HTML-escaped `values`."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader([path.parent, _TEMPLATE_DIRECTORY]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return map(escape_control_characters, environment.get_template(path.name).generate(values))


def format_html(records: Iterable[SummaryRecord]) -> Iterator[str]:
    """Yield the chunks of a page that shows the sentence and word scores of `records`."""
    sections = (
        {
            "id": record.id,
            "summary": list(map(_prefix_speaker, record.summary.sentences)),
            "documents": _describe_documents(record),
        }
        for record in records
    )
    return render_template(_TEMPLATE_DIRECTORY / "explanation.html", sections=sections)


def _describe_documents(record: SummaryRecord) -> list[dict[str, Any]]:
    summary = record.summary
    documents: list[dict[str, Any]] = [
        {"id": document.id, "lines": [], "attention": []} for document in record.documents
    ]
    token_intensities: dict[tuple[int, int], Any] = {}
    for scored in summary.scored_documents:
        parts = np.split(
            normalize_scores(scored.token_scores).round(2), scored.token_counts.cumsum()
        )
        token_intensities.update(
            zip(map(get_sentence_position, scored.sentences), parts, strict=False)
        )
        for sentence in scored.sentences[:1]:
            documents[get_sentence_position(sentence)[0]]["attention"] += _describe_attention(
                scored
            )
    selected_positions = set(map(get_sentence_position, summary.sentences))
    sentences = sorted(summary.ranking, key=get_sentence_position)
    intensities = normalize_scores([sentence.score for sentence in sentences]).round(2).tolist()
    for sentence, intensity in zip(sentences, intensities, strict=True):
        position = get_sentence_position(sentence)
        documents[position[0]]["lines"].append(
            {
                "index": sentence.index,
                "score": sentence.score,
                "intensity": intensity,
                "is_selected": position in selected_positions,
                "words": _describe_words(sentence.text, token_intensities.get(position, ())),
            }
        )
    return documents


def _describe_words(text: str, token_intensities: Iterable[float]) -> Iterator[tuple[str, float]]:
    """Yield each word of `text`, with the maximum of its `token_intensities`."""
    intensities = np.zeros(len(text))
    for (start, end), intensity in zip(find_token_offsets(text), token_intensities, strict=False):
        intensities[start:end] = np.maximum(intensities[start:end], intensity)
    end = 0
    for word in text.split():
        start = text.index(word, end)
        end = start + len(word)
        yield word, float(intensities[start:end].max())


def _describe_attention(scored: ScoredDocument) -> Iterator[dict[str, object]]:
    sentences = iter(scored.sentences)
    for attention in scored.attention_maps:
        indices = [sentence.index for sentence in islice(sentences, len(attention))]
        matrices = attention.permute(1, 2, 0, 3)[..., : len(indices)].float().numpy()
        layers = [list(map(_encode_heatmap_png, heads)) for heads in matrices]
        yield {"first": indices[0], "last": indices[-1], "layers": layers}


def _encode_heatmap_png(matrix: np.ndarray) -> str:
    from matplotlib.image import imsave

    imsave(file := BytesIO(), matrix, vmin=0, cmap="magma", format="png")
    return base64.b64encode(file.getvalue()).decode()

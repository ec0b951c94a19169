"""The comparison systems of the papers, built on the public API alone."""

from pathlib import Path
from typing import TYPE_CHECKING

from aes_core import hookimpl

if TYPE_CHECKING:
    from aes_core.plugin import Component


@hookimpl
def aes_components() -> list[type["Component"]]:
    from aes_baselines.centrality import LexRankScorer, TextRankScorer
    from aes_baselines.lead import LeadScorer, PrefixSelector
    from aes_baselines.supervised import OracleLabelObjective, OracleLabelScorer

    return [
        LeadScorer,
        PrefixSelector,
        LexRankScorer,
        TextRankScorer,
        OracleLabelObjective,
        OracleLabelScorer,
    ]


@hookimpl
def aes_models() -> list[Path]:
    return sorted(Path(__file__).parent.glob("models/*.yaml"))


@hookimpl
def aes_baseline_models() -> list[str]:
    return ["lexrank"]

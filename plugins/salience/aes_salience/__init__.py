"""Word salience: predict which terms a summary uses, then select sentences that cover them."""

from pathlib import Path
from typing import TYPE_CHECKING

from aes_core import hookimpl

if TYPE_CHECKING:
    from aes_core.plugin import Component


@hookimpl
def aes_components() -> list[type["Component"]]:
    from aes_salience.boilerplate import BoilerplateObjective
    from aes_salience.combiner import ConceptCoverageCombiner
    from aes_salience.features import PositionFeature, RepetitionFeature, ShapeFeature
    from aes_salience.matching import OverlapObjective
    from aes_salience.objective import WordSalienceObjective
    from aes_salience.scorer import SalienceScorer
    from aes_salience.selector import ExpectedCoverageSelector

    return [
        RepetitionFeature,
        ShapeFeature,
        PositionFeature,
        WordSalienceObjective,
        BoilerplateObjective,
        OverlapObjective,
        SalienceScorer,
        ExpectedCoverageSelector,
        ConceptCoverageCombiner,
    ]


@hookimpl
def aes_models() -> list[Path]:
    return [Path(__file__).parent / name for name in ("general", "news-en")]


@hookimpl(trylast=True)
def aes_default_model() -> str:
    return "general"

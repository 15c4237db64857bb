"""The page that shows a batch's specimens side by side."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..reporting.render import render
from ..reporting.scale_bars import scale_bar
from .specimen_summary import Summary

# A specimen keeps the common scale unless it is this many times as large or small as is usual among them.
_MOST_UNEVEN = 2.5


def specimens_page(
    title: str, model: Path, done: Mapping[str, Summary], left: Mapping[str, str | None], tables: Sequence[str]
) -> str:
    """`left` are those that are not done, each with its fault if it failed. `tables` are files beside the page."""
    classes = {each.id: each for summary in done.values() for each in summary.classes}
    cards = [_card(name, summary, list(done.values())) for name, summary in done.items()]
    largest: dict[tuple[str, int], float] = {}
    for card in cards:
        for label, measured in card["volumes"].items():
            largest[card["unit"], label] = max(largest.get((card["unit"], label), 0), measured.volume)
    return render(
        "specimens.html",
        title=title,
        model=model,
        classes=[classes[label] for label in sorted(classes)],
        cards=cards,
        largest=largest,
        unlike=[card for card in cards if card["summary"].likeness.reasons],
        failed={name: fault.replace("`", "") for name, fault in left.items() if fault},
        unfinished=[name for name, fault in left.items() if not fault],
        tables={name: quote(name) for name in tables},
    )


def _card(name: str, summary: Summary, everyone: Sequence[Summary]) -> dict[str, Any]:
    span = _shown_span(summary, everyone)
    return {
        "name": name,
        "report": f"./{quote(name)}/report.html",
        "summary": summary,
        "unit": "mm³" if summary.voxel_size_um else "voxels",
        "volumes": {each.id: each for each in summary.measurements.classes},
        "span": span,
        "bar": scale_bar(span, summary.voxel_size_um),
    }


def _span(summary: Summary) -> float:
    """The length that a row of its pictures covers. A long, thin one does not get all the width."""
    return max(sum(each.width for each in summary.sections), *(each.height for each in summary.sections))


def _shown_span(summary: Summary, everyone: Sequence[Summary]) -> float:
    spans = [_span(each) for each in everyone if bool(each.voxel_size_um) == bool(summary.voxel_size_um)]
    usual = statistics.median_low(spans)
    alike = [each for each in spans if usual / _MOST_UNEVEN <= each <= usual * _MOST_UNEVEN]
    return max(alike) if _span(summary) in alike else _span(summary)

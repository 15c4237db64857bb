"""What a stage shows in the Prefect UI: progress, failed blocks, scores and a picture."""

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx
import numpy as np
from prefect import artifacts

from mummyseg.core.progress import Progress, watched_by
from mummyseg.io import ome
from mummyseg.model.file import load_model
from mummyseg.project.folder import Project
from mummyseg.project.scan import StoredScan
from mummyseg.project.status import STAGES, StageStatus, status
from mummyseg.reporting.pictures import as_data_uri
from mummyseg.stages.report import middle_planes

_SECONDS_BETWEEN_UPDATES = 5
_MOST_ROWS = 200


@contextmanager
def showing(project: Project, stage: str) -> Iterator[None]:
    """Progress goes out from a thread, so that a slow or lost server never holds up the blocks."""
    latest, ended = deque[Progress](maxlen=1), threading.Event()
    arguments = _send_progress, stage, latest, ended
    sender = threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True)
    sender.start()
    try:
        with watched_by(latest.append):
            yield
    except Exception:
        if (stage in STAGES or project.is_named) and project.info_file.exists():
            _try(_show_failures, project, project.result if project.is_named else stage)
        raise
    finally:
        ended.set()
        sender.join(_SECONDS_BETWEEN_UPDATES)
    if show := _show_picture if project.is_named else {"train": _show_scores, "segment": _show_picture}.get(stage):
        _try(show, project)


def _try(show: Callable[..., Any], *arguments: Any) -> None:
    with suppress(httpx.HTTPError):
        show(*arguments)


def _send_progress(stage: str, latest: deque[Progress], ended: threading.Event) -> None:
    shown: Any = None

    def send() -> None:
        nonlocal shown
        if latest:
            progress = latest.pop()
            percent, text = 100 * progress.done / max(progress.total, 1), str(progress)
            if shown:
                artifacts.update_progress_artifact(shown, percent, text)
            else:
                shown = artifacts.create_progress_artifact(percent, stage, text)

    while not ended.wait(_SECONDS_BETWEEN_UPDATES):
        _try(send)
    _try(send)


def _show_failures(project: Project, stage: str) -> None:
    if failures := status(project).stages.get(stage, StageStatus()).failures[:_MOST_ROWS]:
        artifacts.create_table_artifact([each.model_dump() for each in failures], "failed-blocks")


def _show_scores(project: Project) -> None:
    if (history := load_model(project.model).history) and history.held_out:
        rows = [{"class": each.name, "IoU": each.iou, "Dice": each.dice} for each in history.held_out.classes]
        summary = f"On held-out labels: accuracy {history.held_out.accuracy}%, mean IoU {history.held_out.mean_iou}%"
        artifacts.create_table_artifact(rows, "scores", summary)


def _show_picture(project: Project) -> None:
    across = middle_planes(StoredScan.whole(project), ome.read_legend(project.segmentation))[0]
    artifacts.create_image_artifact(
        as_data_uri(np.hstack([across["scan"], across["labels"]])), "preview", across["name"]
    )

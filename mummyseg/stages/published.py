"""Opening the result that a project holds."""

import logging

from ..cluster.ledger import Ledger
from ..errors import MummysegError
from ..io import store
from ..io.project import Project
from ..io.result_view import ResultView
from ..units import parse_region
from .status import status

logger = logging.getLogger(__name__)


def open_segmentation(project: Project) -> store.StoredLevel:
    """An earlier result stays readable while a newer one is unfinished."""
    state = status(project)
    if not (project.segmentation / store.METADATA).exists():
        raise MummysegError(f"{project.root} has no labels yet. Run `mummyseg segment` or `mummyseg run` first.")
    ledger = Ledger(project.records, "segment")
    if ledger.whole and not all(done.is_present(project.root) for done in ledger.done.values()):
        raise MummysegError(
            f"Files of the result in {project.root} are missing or cut short. Run `mummyseg segment` to mend it."
        )
    if not state.complete:
        logger.warning("These labels are from before the last change. Run `mummyseg segment` to renew them.")
    return store.open_level(project.segmentation, 0)


def open_view(project: Project, region: str | None) -> ResultView:
    open_segmentation(project)
    info, legend = project.info(), tuple(store.read_legend(project.segmentation))
    return ResultView(project, info, parse_region(region or ":", info.shape), 0, legend, legend).pinned()

"""A project's strokes in the place of a result, so that they can be exported as one."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from ..core.arrays import Array
from ..core.classes import ClassName, LabelClass, merged
from ..core.errors import ProjectError
from ..core.geometry import Box
from ..core.units import parse_region
from ..io import ome, store
from ..io.result_view import ResultView
from .folder import Project
from .named_request import NamedRequest
from .painted import Painted
from .strokes import Strokes
from .user_labels import UserLabels


def painted_legend(project: Project, painted: Painted) -> tuple[LabelClass, ...]:
    """The classes of the strokes, of the labels that the project was last trained on, and of its result.
    Failing a result of `segment`, an imported one offers its classes, to be corrected."""
    named_results = map(project.showing, project.named_results())
    imported = (each for each in named_results if (last := NamedRequest.of(each)) and last.command == "import_labels")
    images = (each.segmentation for each in itertools.chain([project], imported))
    in_result = next((ome.read_legend(image) for image in images if (image / store.METADATA).exists()), [])
    given = UserLabels.of(project.training_labels)
    named = merged(
        [ClassName(id=label) for label in (*given.ids, *painted.counts)], in_result, given.classes, painted.classes
    )
    return tuple(map(LabelClass.called, named))


def open_strokes(project: Project, region: str | None) -> ResultView:
    if not (painted := Strokes(project).read()).patches:
        raise ProjectError(f"{project.root} has no strokes. Paint some with `mummyseg paint`.")
    info, legend = project.info(), tuple(each for each in painted_legend(project, painted) if each.id)
    box = parse_region(region or ":", info.shape)
    return _StrokesView(
        project.volume, project.strokes, project.probability, info, box, 0, legend, legend, painted=painted
    ).pinned()


@dataclass(frozen=True, kw_only=True)
class _StrokesView(ResultView):
    painted: Painted

    def _stored(self, image: Path, box: Box) -> Array:
        if image != self.image:
            return super()._stored(image, box)
        return self.painted.within(box.moved(self.box.start), self.level).astype(
            self.dtype if self.shows_labels else "u2"
        )

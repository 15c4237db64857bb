"""Looking at a few parts of a segmented scan, to say whether it is like those that its model learnt from."""

from ..core.workers import Threads
from ..io.measurements import Measurements
from ..model.likeness import Likeness, contrast_sign, texture_sign, volume_sign
from ..model.matching import GreySignature
from ..training.patches import ScanReader
from ..training.windows import survey_scan
from .segment_setup import Setup

_WINDOW, _DRAWN = (1, 128, 128), 400


def likeness_of(setup: Setup, measurements: Measurements | None, threads: int) -> Likeness:
    """`measurements` are those of the whole result. The time does not grow with the scan."""
    model, scan, grey = setup.model, setup.scan, setup.grey
    signature = GreySignature.of(each * grey.gain for each in scan.greys.windows(grey.offsets))
    signs = [contrast_sign(model, signature)]
    if model.passes:
        first = model.model_copy(update={"passes": model.passes[:1]})
        source = ScanReader(scan.open_levels, grey)
        signs.append(
            texture_sign(model, survey_scan(Threads(threads), source, first, scan.info.shape, _WINDOW, _DRAWN)[0])
        )
    if measurements:
        signs.append(volume_sign(model, {each.id: each.voxels for each in measurements.classes}))
    return Likeness.of(*signs)

"""Compile the kernels that most tests need."""

from support import COMMITTEE, QUICK_VALUES, make_specimen

import mummyseg

specimen = make_specimen()
mummyseg.fit(specimen.scan, specimen.sparse, config=QUICK_VALUES | {"classifier": COMMITTEE}).segment(specimen.scan)

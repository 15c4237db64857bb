"""NIfTI 1 and 2. nibabel reads the header."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.geometry import describe_shape
from ...core.placement import RAS_TO_LPS, Placement
from ..header import Axes, Header, Selection, parsing
from ..raw import Raw

SUFFIXES = (".nii", ".nii.gz")
_SCANNER, _SAME_SIZE = 1, 1e-3


def survey(path: Path, pick: Selection) -> Header:
    import nibabel

    logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)
    with parsing(path, "NIfTI"):
        image: Any = nibabel.load(path)
        values, dtype = image.dataobj, image.dataobj.dtype
        names, shape = "xyztc"[: len(values.shape)][::-1], values.shape[::-1]
        if dtype.names:
            names, shape, dtype = names + "s", (*shape, len(dtype.names)), dtype[0]
        compression = "gzip" if path.suffix.lower() == ".gz" else None
        start, skipped = (0, values.offset) if compression else (values.offset, 0)
        raw = Raw(path, Axes.of(path, names, shape), dtype.str, start, compression, skipped)  # type: ignore[arg-type]
        scaling = None if (values.slope, values.inter) == (1, 0) else (float(values.slope), float(values.inter))
        placement, conflict = _placement(image.header)
        dtype = "float32" if scaling else None
        return raw.header(dtype, placement=placement, size_conflict=conflict, layout=(raw, scaling))


def _placement(header: Any) -> tuple[Placement, str]:
    """With the conflict between the file's two transforms, if nothing tells which gives the voxel size."""
    sides, unit = header["pixdim"][3:0:-1], header.get_xyzt_units()[0]
    affines = [affine for affine, code in (header.get_sform(True), header.get_qform(True)) if code]
    steps = np.linalg.norm(np.reshape(affines, (-1, 4, 4))[:, :3, :3], axis=1)
    if unit == "unknown":  # Millimetres are the custom, but sides of 1 are what a writer leaves if it knows none.
        unit = "" if (sides == 1).all() and np.allclose(steps, 1) else "mm"
    forms = [Placement.of_affine(RAS_TO_LPS @ affine, unit) for affine in affines]
    if len(forms) < 2 or not all(form.orientation for form in forms):
        return next((form for form in forms if form.orientation), Placement.of(sides, unit)), ""
    sform, qform = forms
    # A qform cannot hold a tilt, so its writer keeps either the steps or the voxel's volume.
    is_same_size = np.allclose(steps[0], steps[1], rtol=_SAME_SIZE) or np.allclose(
        sform.sides_mm, qform.sides_mm, rtol=_SAME_SIZE
    )
    if np.allclose(affines[0], affines[1], atol=1e-4) or np.array_equal(np.abs(affines[1]), np.eye(4)):
        return sform, ""
    if is_same_size:
        return sform.or_at(qform), ""
    if header["qform_code"] == _SCANNER != header["sform_code"]:  # The sform fits the specimen to some other one.
        return qform.or_at(sform), ""
    sizes = (describe_shape(f"{side:g}" for side in form.sides_mm) for form in forms)
    return sform.or_at(qform), "its sform gives voxels of {} mm, and its qform of {} mm".format(*sizes)


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    raw, scaling = header.layout
    for image in raw.read(pages, pick):
        yield image * np.float64(scaling[0]) + scaling[1] if scaling else image

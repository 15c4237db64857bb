"""ITK, whose readers 3D Slicer and ITK-SNAP are built on."""

from collections.abc import Iterator, Sequence

import numpy as np
import SimpleITK as sitk

from .sights import Sight, grid, solids_in
from .specimen import Exports


def version() -> str:
    return f"{sitk.Version.ITKVersionString()}, in SimpleITK {sitk.__version__}"


def look(all_exports: Sequence[Exports]) -> Iterator[Sight]:
    sitk.ProcessObject.GlobalWarningDisplayOff()  # It remarks on each sheared sform.
    for exports in all_exports:
        for name in ("a.nii", "a.nii.gz"):
            yield Sight(exports, written := exports.get(name), _solids(sitk.ReadImage(written.path)), "unsheared")
        image = sitk.ReadImage((written := exports.get("a.seg.nrrd")).path)
        segments = {
            int(image.GetMetaData(key)): key.removesuffix("LabelValue")
            for key in image.GetMetaDataKeys()
            if key.endswith("_LabelValue")
        }
        names = {label: image.GetMetaData(f"{key}Name") for label, key in segments.items()}
        colours = {
            label: 255 * np.array(image.GetMetaData(f"{key}Color").split(), float) for label, key in segments.items()
        }
        yield Sight(exports, written, _solids(image), names=names, colours=colours)
        if not exports.level:  # There the scan is blurred. Elsewhere a grey value is about 100 times the class id.
            image = sitk.ReadImage((written := exports.get("scan.nrrd", remove="air")).path)
            yield Sight(exports, written, _solids(image // 100))


def _solids(image: sitk.Image) -> dict:
    affine = grid(image.GetSpacing(), image.GetOrigin())
    affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) @ affine[:3, :3]
    return solids_in(sitk.GetArrayFromImage(image), affine)

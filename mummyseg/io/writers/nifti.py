"""NIfTI. nibabel writes the header."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from ...core.placement import RAS_TO_LPS
from ..export import ExportJob
from ..grids import warn_of_tilt

SUFFIXES = (".nii", ".nii.gz")


def write(out: Path, export: ExportJob) -> None:
    import nibabel

    view = export.view
    header: Any = (nibabel.Nifti1Header if max(view.shape) < 2**15 else nibabel.Nifti2Header)(endianness="<")
    header.set_data_shape(view.shape[::-1])
    header.set_data_dtype(view.dtype)
    # A qform cannot shear. Of a tilted scan it gets the slices' true distance, so that volumes stay right.
    upright = RAS_TO_LPS @ view.affine
    axes, sides = np.linalg.qr(upright[:3, :3])
    upright[:3, :3] = axes * np.diag(sides)
    header.set_qform(upright, "scanner")
    header.set_sform(RAS_TO_LPS @ view.affine, "scanner")
    header.set_xyzt_units("mm" if view.voxel_size_um else "unknown")
    header.set_intent("label" if view.shows_labels else "none")
    if export.provenance:
        header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", export.provenance.as_text().encode()))
    header.write_to(prefix := io.BytesIO())
    export.append_voxels(out, out.suffix.lower() == ".gz", prefix.getvalue().ljust(header.get_data_offset(), b"\0"))
    warn_of_tilt(view, f"Programs built on ITK, such as ITK-SNAP, read {out.name} without")

"""What the files that a scanner leaves beside its images say: which are radiographs, and the size of the voxels."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..core.placement import Placement
from .raw import read_sections

_SUFFIXES = (".log", ".pca", ".pcr", ".pcj", ".pcp", ".xtekct", ".ang")
_SKYSCAN_SLICES = re.compile(r"rec(?![a-z])")
_SKYSCAN_PREVIEW = re.compile(r".*_(spr|arc|pp[0-9]+)")


@dataclass(frozen=True)
class ScannerFiles:
    """Those of SkyScan, GE phoenix and Nikon in one folder."""

    sections: dict[Path, dict[str, dict[str, str]]]
    """By file, section and key. A SkyScan folder of slices counts as a file without any."""

    @classmethod
    def of(cls, folder: Path) -> Self:
        found: dict[Path, dict[str, dict[str, str]]] = {}
        for path in sorted(folder.glob("[!.]*")):
            if path.suffix.lower() in _SUFFIXES and path.is_file():
                with contextlib.suppress(OSError):
                    sections = read_sections(path)
                    if path.suffix.lower() != ".log" or sections.keys() & {"acquisition", "reconstruction"}:
                        found[path] = sections
            elif path.name.casefold().endswith("_rec") and path.is_dir():
                found[path] = {}
        return cls(found)

    def is_preview(self, file: Path) -> bool:
        return bool(self.sections and _SKYSCAN_PREVIEW.fullmatch(file.stem.casefold()))

    def calling_radiographs(self, files: list[Path]) -> Path | None:
        """The file by which a series of images is radiographs, if there is one."""
        if files[0].suffix.lower() not in (".tif", ".tiff") or self._counts_as_slices(len(files)):
            return None
        for path in self.sections:
            for prefix in self._radiograph_prefixes(path):
                if re.fullmatch(re.escape(prefix.casefold().rstrip("_")) + r"[-_~ 0-9]+", files[0].stem.casefold()):
                    return path
        return None

    def slice_step(self, file: Path) -> int:
        """By how much the numbers of SkyScan's slices rise."""
        step = self._reconstruction(file).get("section to section step", "")
        return max(int(step), 1) if step.isdecimal() else 1

    def placement(self, file: Path, width: int) -> Placement:
        """Of the SkyScan slices that `file` is one of. A log that speaks of another width is of another volume."""
        fields, step = self._reconstruction(file), self.slice_step(file)
        side = fields.get("pixel size (um)", "").replace(",", ".")
        # With both of these above 1, the log does not say which pixel the step counts in.
        is_clear = step == 1 or fields.get("undersampling factor", "1") == "1"
        if not (
            is_clear
            and re.fullmatch(r"\d+\.?\d*", side)
            and fields.get("result image width (pixels)") in (None, str(width))
        ):
            return Placement()
        return Placement.of((step * float(side), float(side), float(side)), "um")

    def _reconstruction(self, file: Path) -> dict[str, str]:
        for path, sections in self.sections.items():
            for prefix in filter(None, (path.stem, sections.get("file name convention", {}).get("filename prefix"))):
                if "reconstruction" in sections and re.fullmatch(re.escape(prefix) + r"_?[0-9]+", file.stem, re.I):
                    return sections["reconstruction"]
        return {}

    def _radiograph_prefixes(self, path: Path) -> list[str]:
        sections = self.sections[path]
        if path.is_dir():
            return [path.name[: -len("_rec")]]
        if path.suffix.lower() != ".log":
            return [path.stem, sections.get("xtekct", {}).get("name") or path.stem]
        named = [
            sections.get("acquisition", {}).get("filename prefix"),
            sections.get("reconstruction", {}).get("dataset prefix"),
            None if "reconstruction" in sections else path.stem,
        ]
        return [prefix for prefix in named if prefix and not _SKYSCAN_SLICES.search(prefix.casefold()[-4:])]

    def _counts_as_slices(self, count: int) -> bool:
        """Archives keep the scanner's files beside slices that were exported under the same name."""
        fields = {
            key: value for file in self.sections.values() for each in file.values() for key, value in each.items()
        }
        radiographs = {fields.get(key) for key in ("projections", "numberimages")}
        slices = {fields.get(key) for key in ("voxelsz", "volume_sizez")}
        return str(count) in slices and radiographs.isdisjoint({str(count), str(count - 1)})

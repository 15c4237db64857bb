"""Fonts for a figure: a plain sans-serif, and others of this machine for the letters that it lacks."""

from contextlib import suppress

from matplotlib import font_manager, ft2font

# Journals ask for the first two. matplotlib brings the last.
_USUAL = ("Arial", "Helvetica", "Liberation Sans", "DejaVu Sans")


def families_for(text: str) -> tuple[list[str], str]:
    """The font families, in the order in which to try them, and the letters that none has."""
    known = {each.name for each in font_manager.fontManager.ttflist}
    families = list(dict.fromkeys([next(name for name in _USUAL if name in known), _USUAL[-1]]))
    missing = {ord(letter) for letter in text if not letter.isspace()}
    for name in families:
        missing -= font_manager.get_font(font_manager.findfont(name)).get_charmap().keys()
    # Not from matplotlib's list, which lacks what was installed after it was made.
    files = font_manager.findSystemFonts() if missing else []
    for file in sorted(files, key=lambda file: ("sans" not in file.lower(), "regular" not in file.lower(), file)):
        with suppress(OSError, RuntimeError, NotImplementedError):  # Such as a font of coloured bitmaps.
            if missing and (letters := missing & (font := ft2font.FT2Font(file)).get_charmap().keys()):
                font_manager.fontManager.addfont(file)
                families.append(font.family_name)
                missing -= letters
    return families, "".join(map(chr, sorted(missing)))

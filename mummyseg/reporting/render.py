"""Filling a page's template. Everything that goes in is escaped."""

import base64
import hashlib
from importlib import resources
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..core.geometry import describe_shape
from ..core.planes import plane_name
from ..core.readable import figure, percent, with_interval
from .pictures import as_data_uri


def render_with_script(template: str, script_file: str, **content: Any) -> str:
    """The page may run that script alone."""
    script = (resources.files(__package__) / script_file).read_text(encoding="utf-8")
    allowed = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return render(template, **content, script=script, allowed=allowed)


def render(template: str, **content: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {
        "plane": plane_name,
        "figure": figure,
        "percent": percent,
        "with_interval": with_interval,
        "png": as_data_uri,
        "shape": describe_shape,
        "thousands": "{:,}".format,
        "css": lambda colour: "#{:02x}{:02x}{:02x}".format(*colour),
    }
    return environment.get_template(template).render(content)

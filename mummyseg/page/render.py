"""Filling the report's template. Everything that goes in is escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..geometry import describe_shape
from .pictures import as_data_uri


def render_report(**content: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {
        "png": as_data_uri,
        "shape": describe_shape,
        "thousands": "{:,}".format,
        "css": lambda colour: "#{:02x}{:02x}{:02x}".format(*colour),
    }
    return environment.get_template("report.html").render(content)

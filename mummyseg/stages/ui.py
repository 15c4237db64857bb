"""Start the Prefect UI, to watch, start and retry runs."""

import importlib

from ..driver.command import Command
from ..driver.options import option


class Ui(Command):
    """
    Examples
    --------
    >>> mummyseg.ui(4200)  # doctest: +SKIP
    """

    arguments = ()
    by_position = ("port",)

    port: int = option(4200, "On loopback.", ge=1, le=65535)

    def call(self) -> None:
        importlib.import_module("mummyseg.flows.ui").serve_ui(self.port)

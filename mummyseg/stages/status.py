"""Say how far each stage has come."""

from ..driver.command import ProjectCommand
from ..project.status import LiveStatus, live_status


class Status(ProjectCommand):
    """
    Examples
    --------
    >>> mummyseg.status("project").complete
    True
    """

    def call(self) -> LiveStatus:
        return live_status(self.folder)

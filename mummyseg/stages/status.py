"""Say how far each stage has come."""

from ..driver.command import ProjectCommand
from ..project.batch_folder import BatchFolder, BatchStatus
from ..project.status import LiveStatus, live_status


class Status(ProjectCommand):
    """
    Examples
    --------
    >>> mummyseg.status("project").complete
    True
    """

    def call(self) -> LiveStatus | BatchStatus:
        batch = BatchFolder(self.folder)
        return batch.status() if batch.record_file.exists() else live_status(self.folder)

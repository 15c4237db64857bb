"""A runner without workers, for a job that runs a whole stage within one."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ..core.devices import Device
from .local import Local
from .runner import Runner

Result = TypeVar("Result")


class InlineRunner(Runner):
    def __init__(self, device: Device) -> None:
        super().__init__(Local(1))
        self.cluster.device = device

    def gather(self, name: str, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        return [job() for job in jobs]

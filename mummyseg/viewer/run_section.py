"""The part of the panel that labels the whole scan, here or through SLURM."""

from collections.abc import Callable

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QLineEdit

from ..project.remembered import Remembered
from ..project.status import STAGES, LiveStatus
from .jobs import Job, command
from .session import Session
from .widgets import Section, button

_MILLISECONDS_BETWEEN_LOOKS = 3000


class RunSection(Section):
    def __init__(self, session: Session, on_result: Callable[[], None]) -> None:
        super().__init__("The whole scan")
        self._session, self._root, self._on_result = session, session.project.root, on_result
        self.job, self._queued = Job(), list[str]()
        self._next_look = QTimer(self, singleShot=True, interval=_MILLISECONDS_BETWEEN_LOOKS, timeout=self._look)
        self.cluster = QLineEdit(Remembered.of(session.project).cluster or "slurm")
        self.cluster.setToolTip("slurm, or the path of a cluster profile")
        self._starts = button("Segment here", self._segment), button("Submit to SLURM", self._submit)
        self._cancel = button("Cancel", self.cancel)
        self.lay_out((self._starts[0], self._cancel), (self._starts[1], self.cluster), self.job)
        if session.project.jobs.is_dir():  # A job from an earlier window may still be at work.
            self._look()

    def refresh(self) -> None:
        is_busy = self.job.is_running or bool(self._queued)
        self._cancel.setEnabled(is_busy)
        for each in self._starts:
            each.setEnabled(not is_busy)

    def cancel(self) -> None:
        self._next_look.stop()
        self.job.cancel()
        if jobs := self._queued:
            self._queued = []
            self.job.start("Cancelling…", [["scancel", *jobs]], lambda _: self.job.message.setText("Cancelled."))

    def _segment(self) -> None:
        if self._session.canvas.save():
            skipped = Remembered.of(self._session.project).skipped_stages  # As `run` does with another's model.
            commands = [command(name, self._root) for name in ("train", "segment", "report") if name not in skipped]
            self.job.start("Starting…", commands, lambda _: self._show_result())

    def _submit(self) -> None:
        if self._session.canvas.save():
            source, cluster = self._session.project.info().source, f"--cluster={self.cluster.text().strip()}"
            self.job.start(
                "Submitting…", [command("submit", source, self._root, cluster, "--no-reread")], lambda _: self._look()
            )

    def _look(self) -> None:
        self.job.start(self.job.message.text(), [command("status", self._root, "--json")], self._show_status)

    def _show_status(self, output: str) -> None:
        status, was_queued = LiveStatus.model_validate_json(output), self._queued
        self._queued = status.jobs
        if status.jobs:
            name = next((each for each in STAGES if each in status.due), "report")
            stage = status.stages.get(name) if status.running else None
            counts = (stage.done, stage.total) if stage and 0 < stage.done < stage.total else ()
            self.job.show_progress(f"Job {status.jobs[0]}: {name if status.running else 'waiting'}", *counts)
            self._next_look.start()
        elif was_queued and status.complete:
            self._show_result()
        elif was_queued:
            self.job.message.setText(f"The job ended before the labels were whole. Its logs are in {status.logs}.")

    def _show_result(self) -> None:
        self._session.load_results(visible=True)
        self._on_result()
        self.job.message.setText("Done. Paint over any errors, and segment again.")

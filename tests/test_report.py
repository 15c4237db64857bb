import os
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from scipy import ndimage
from support import labels_of, quick, stored

from mummyseg import load_model
from mummyseg.execution.runner import Runner
from mummyseg.stages.report import report
from mummyseg.stages.segment import SegmentOptions, segment
from mummyseg.stages.train import train

NAME = '<script>document.title="ran"</script> & "bone" {{ 7 * 7 }}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def named(runner, files, project):
    train(project, runner, labels_of(files.train, project), quick(classes=[{"id": 200, "name": NAME}]))
    assert segment(project, runner, SegmentOptions(block_size=(16, 32, 32))).computed == 0, "a name changes no label"
    return project


def test_the_report_is_self_contained_and_names_stay_text(named):
    page = Page(report(named).output.read_text(encoding="utf-8"))
    assert NAME in page.text and [tag for tag, _ in page.tags].count("script") == 1
    links = [attributes[key] for _, attributes in page.tags for key in ("src", "href") if key in attributes]
    assert len(links) == 9 + 4 * 4 and all(link.startswith("data:image/png") for link in links)
    assert f"{load_model(named.model).history.held_out.mean_iou:.1f}%mean IoU on held-out labels" in page.text
    assert "gaussian sigma=1" in page.text


def test_chromium_shows_the_names_as_text(named, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [chromium, *flags, "--virtual-time-budget=20000", "--dump-dom", report(named).output.as_uri()]
    page = Page(subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout)
    assert NAME in page.text and "scan: mummyseg report" in page.text
    bone = stored(named.segmentation) == 200
    assert int(dict(page.tags)["canvas"]["data-dots"]) == np.sum(bone & ~ndimage.binary_erosion(bone))


def test_the_report_is_of_the_model_that_made_the_labels_in_view(runner, files, project, monkeypatch):
    def shown():
        page = Page(report(project).output.read_text(encoding="utf-8"))
        scores = [model for model in models if f"{model.history.held_out.mean_iou:.1f}%mean IoU on held" in page.text]
        return [model is models[0] for model in scores], [tag for tag, _ in page.tags].count("img") - 9

    def killed(*_):
        raise KeyboardInterrupt

    settings = quick(features=[{"kind": "voxel"}], shortcut=None)
    earlier = train(project, runner, labels_of(files.train, project), settings).earlier
    models = load_model(earlier), load_model(project.model)
    assert shown() == ([True], 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Runner, "stream", killed)
        segment(project, runner, SegmentOptions())
    assert shown() == ([True], 0)
    segment(project, runner, SegmentOptions())
    assert shown() == ([False], 4 * 4)
    shutil.copyfile(earlier, project.model)
    segment(project, runner, SegmentOptions())
    assert shown() == ([True], 0)


def test_a_report_on_another_projects_model_claims_no_scores(runner, finished, project):
    project.model.unlink()
    segment(project, runner, SegmentOptions(model=finished.model))
    text = Page(report(project).output.read_text(encoding="utf-8")).text
    assert "No held-out scores" in text and "mean IoU" not in text

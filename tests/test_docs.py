"""The docs' examples and links. Pages that submit jobs run in test_slurm.py, and the README's commands in .ci/run."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import yaml
from examples import ROOT, blocks_of, run_page
from test_gpu import needs_libraries, on_stand_in

import mummyseg
from mummyseg.cli.main import app

PAGES = sorted(ROOT.glob("docs/*.md"))
ELSEWHERE = ("tutorial.md", "clusters.md", "gpu.md")


@pytest.mark.parametrize("page", [each.name for each in PAGES if blocks_of(each) and each.name not in ELSEWHERE])
def test_the_examples_of_a_page(page, reader):
    if page == "networks.md":
        pytest.importorskip("tensorflow")
    run_page(page)


@needs_libraries
def test_the_examples_for_gpus(reader):
    # The stand-in cannot train XGBoost.
    (reader / "project/tuned.yaml").write_text("{features: [{kind: voxel}], classifier: {kind: tree}, shortcut: null}")
    run_page("gpu.md", lambda arguments: on_stand_in("-m", "mummyseg", *arguments))
    assert mummyseg.status("project").complete


def test_a_feature_a_classifier_and_a_format_are_one_new_file_each(files, specimen, tmp_path):
    shutil.copytree(ROOT / "mummyseg", package := tmp_path / "mummyseg")
    for name in ("flows", "conf", "deploy"):
        shutil.copytree(ROOT / name, package / name)
    for _, text in blocks_of(ROOT / "CONTRIBUTING.md"):
        (tmp_path / text.splitlines()[0].removeprefix("# ")).write_text(text)
    settings = {"features": [{"kind": "voxel"}, {"kind": "contrast", "radius": 2}], "shortcut": None, "folds": 0}
    (tmp_path / "new.yaml").write_text(yaml.safe_dump(settings | {"classifier": {"kind": "discriminant"}}))
    script = f"""from mummyseg import ingest, train, segment, export
ingest({str(files.scan)!r}, "p", workers=1)
train("p", {str(files.train)!r}, config="new.yaml", workers=1)
segment("p", workers=1)
export("p", "labels.npy")"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": tmp_path}, check=True)
    assert np.mean(np.load(tmp_path / "labels.npy") == specimen.truth) > 0.85


def test_every_link_leads_somewhere():
    for page in (*PAGES, *ROOT.glob("*.md")):
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.is_file(), (page, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], (page, anchor)


def test_every_command_is_listed_and_is_a_function_with_the_same_options():
    listed = (ROOT / "docs/commands.md").read_text()
    for command in (each.callback for each in app.registered_commands):
        function = getattr(mummyseg, name := command.__name__)
        assert re.search(rf"`{name}[ `]", listed)
        assert name == "submit" or command.__annotations__.keys() - {"json"} == function.__annotations__.keys()

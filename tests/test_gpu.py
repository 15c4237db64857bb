"""The GPU path without a GPU: see stand_in/. On a machine that has one, benchmarks/gpu.py checks the real thing."""

import importlib.util
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import yaml
from processes import command
from support import QUICK_VALUES, labels_of, quick, stored

import mummyseg
from mummyseg.classifiers.base import Samples
from mummyseg.classifiers.boosting import Boosting
from mummyseg.core.devices import CPU, GPU
from mummyseg.core.errors import InputError, ResourceError
from mummyseg.core.geometry import Box
from mummyseg.io import gpu_decoding
from mummyseg.project.folder import Project
from mummyseg.stages.segment import SegmentOptions
from mummyseg.stages.train import train

TESTS = Path(__file__).parent
STAND_IN = os.pathsep.join(map(str, (TESTS / "stand_in", TESTS, TESTS.parent / "benchmarks")))
needs_libraries = pytest.mark.skipif(not importlib.util.find_spec("dask_cuda"), reason="needs a cuda extra")


def on_stand_in(*arguments, **environment):
    environment = os.environ | {"PYTHONPATH": STAND_IN} | environment
    done = subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def calling(function, *arguments):
    return "-c", f"import sys, test_gpu; test_gpu.{function.__name__}(*sys.argv[1:])", *arguments


def check_kernels():
    for name in ("pydantic", "dask", "zarr", "scipy.ndimage", "sklearn"):
        sys.modules[name] = None  # So that importing it fails.
    for name in [name for name in sys.modules if name.startswith("mummyseg")]:
        del sys.modules[name]
    from gpu_kernels import cases

    for case in cases((2, 3, 5), 1, 24):
        assert case.error() <= case.tolerance, case.name


@needs_libraries
def test_kernels_match_the_cpu_in_the_simulator_and_need_no_other_library():
    on_stand_in(*calling(check_kernels), NUMBA_ENABLE_CUDASIM="1")


@needs_libraries
@pytest.mark.parametrize("architecture", [80, 90])
def test_every_kernel_compiles(architecture, tmp_path):
    done = on_stand_in(TESTS / "stand_in/compile_kernels.py", architecture, NUMBA_CACHE_DIR=str(tmp_path))
    sizes = json.loads(done.stdout)
    written = sum(file.read_text().count("@gpu_kernel") for file in TESTS.parent.glob("mummyseg/kernels/gpu/*.py"))
    assert len(sizes) == written and all(sizes.values())


def check_blocks(*roots):
    from stand_in_arrays import card

    for root in map(Path, roots):
        setups = [SegmentOptions(probabilities=True).setup(Project(root), device) for device in (CPU, GPU)]
        on_cpu, on_gpu = (setup.labelling(Project(root / "scratch")) for setup in setups)
        model, box = setups[0].model, Box((3, 0, 7), (70, 45, 53))
        expected, card.size = on_cpu.values(box), 2**33
        for cramped in (False, True):
            card.peak, card.uploads, card.downloads = card.used, [], []
            found = on_gpu.values(box)
            assert np.mean(found[0] == expected[0]) >= 0.9999 and len(np.unique(found[0])) == 3
            assert np.abs(np.subtract(found[1:], expected[1:], dtype=int)).max() <= 1
            scan_parts = [shape for dtype, shape in card.uploads if dtype == np.uint16 and len(shape) == 3]
            assert sorted(scan_parts) == sorted(each.shape for each in model.reads(box, (70, 45, 53)).values())
            cells = [
                np.prod(shape) for dtype, shape in card.downloads if dtype == np.bool_
            ]  # Which are air or hold specks.
            assert [each for each in card.downloads if each[0] != np.bool_] == [(np.uint8, box.shape)] * len(found)
            assert sum(cells) < box.size / 50
            if not cramped:  # Too little for what it took just now.
                card.size, type(GPU).tiles = card.peak * 3 // 4, (*GPU.tiles, (32, 32, 32), (16, 32, 32), (16, 16, 16))
        card.size = card.used + 2**20
        with pytest.raises(mummyseg.MummysegError, match="ran out of memory"):
            on_gpu.values(box)
    card.size, scan = 2**33, stored(Project(root).volume)
    assert np.mean(model.segment(scan, device="gpu") == model.segment(scan)) >= 0.9999


@needs_libraries
def test_a_block_goes_up_once_fits_the_card_and_gives_the_cpus_labels(runner, files, finished, project):
    features = [
        {"kind": "lbp", "radius": 1, "planes": ["xz"], "scale": 1},
        {"kind": "gaussian", "sigmas": [0, 1], "measures": ["value", "difference", "slopes", "curvatures"]},
        {"kind": "morphology", "radius": 1, "axes": "xy", "operations": ["peak", "dip"]},
    ]
    second_pass = {"context": [{"kind": "voxel", "scale": 1}], "classifier": {"kind": "logistic", "epochs": 5}}
    changes = {"features": features, "classifier": {"kind": "forest", "trees": 12}, "second_pass": second_pass}
    settings = quick(**changes, smoothing=1, drift=True, samples_per_class=1000, classes=[{"id": 9, "name": "unseen"}])
    train(project, runner, labels_of(files.train, project), settings)
    (copy := project.root / "first").mkdir()
    for part in finished.root.iterdir():
        (copy / part.name).symlink_to(part)
    on_stand_in(*calling(check_blocks, copy, project.root))


@needs_libraries
def test_a_run_through_dask_cuda_equals_one_on_the_cpu(files, finished, tmp_path):
    (tmp_path / "quick.yaml").write_text(yaml.safe_dump(QUICK_VALUES))
    project, options = Project(tmp_path / "p"), ["--device", "GPU"]
    (slices := tmp_path / "slices").mkdir()
    for z, image in enumerate(stored(finished.volume)):
        (slices / f"{z:03}.jp2").write_bytes(imagecodecs.jpeg2k_encode(image, level=0))
    script = f"""
import mummyseg
mummyseg.ingest({str(slices)!r}, {str(project.root)!r}, voxel_size="20um", device="gpu")
mummyseg.train({str(project.root)!r}, {str(files.train)!r}, config={str(tmp_path / "quick.yaml")!r}, device="gpu")
"""
    on_stand_in("-c", script, STAND_IN_LOG=str(log := tmp_path / "log"))
    assert {"_filter_axis", "_add_trees", "xgboost on cuda", "nvImageCodec"} <= set(log.read_text().splitlines())
    on_stand_in("-m", "mummyseg", "segment", project.root, "--block-size", "16,32,32", *options)
    assert np.mean(stored(project.segmentation) == stored(finished.segmentation)) >= 0.9999
    assert all(np.array_equal(stored(project.volume, level), stored(finished.volume, level)) for level in (0, 2))
    assert np.mean(stored(project.segmentation, 1) == stored(finished.segmentation, 1)) >= 0.999
    assert not project.training.exists()


def check_decoding(folder):
    image, path = np.random.default_rng(0).integers(4000, size=(40, 50), dtype=np.uint16), Path(folder, "a.jp2")
    path.write_bytes(whole := imagecodecs.jpeg2k_encode(image, level=0, bitspersample=12))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ResourceError, match=r"other grey values for .*a\.jp2"):
        patch.setattr(gpu_decoding.jpeg2000, "decode", lambda _: image * 16)
        gpu_decoding.decode(path)
    assert np.array_equal(gpu_decoding.decode(path), image)
    path.write_bytes(whole[:900])
    with pytest.raises(InputError, match=r"a\.jp2"):
        gpu_decoding.decode(path)


@needs_libraries
def test_a_gpus_decoder_must_agree_with_the_cpus_and_a_damaged_slice_is_named(tmp_path):
    on_stand_in(*calling(check_decoding, tmp_path))


def check_turns():
    def other():
        with GPU.turn():
            order.append("other")

    order = []
    with GPU.turn():
        (thread := threading.Thread(target=other)).start()
        thread.join(0.2)
        with GPU.turn():  # The other thread has the last place on the card by now.
            order.append("first")
    thread.join()
    assert order == ["first", "other"]


@needs_libraries
def test_threads_take_turns_on_the_gpu():
    on_stand_in(*calling(check_turns))


def test_a_missing_gpu_is_an_error_before_any_work(files, finished, specimen, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for arguments in (["run", files.scan, tmp_path / "p", "--labels", files.train], ["demo", tmp_path / "p"]):
        done = command(*arguments, "--device", "gpu")
        assert done.returncode == 1 and "GPU" in done.stderr and "--device cpu" in done.stderr
        assert "Traceback" not in done.stderr and not (tmp_path / "p").exists()
    with pytest.raises(mummyseg.MummysegError, match="device='cpu'"):
        mummyseg.load_model(finished.model).segment(specimen.scan, device="gpu")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_xgboost_does_not_fall_back_to_the_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    rng = np.random.default_rng(0)
    samples = Samples(rng.random((50, 2), "f4"), np.arange(50) % 2, np.ones(50, "f4"), np.zeros(50, int), 2)
    with pytest.raises(mummyseg.MummysegError, match="XGBoost"):
        Boosting(rounds=1).on_gpu().fit(samples)


def test_a_plan_for_gpus_needs_none_and_guesses_no_time(finished):
    estimate = mummyseg.plan(finished.root, device="gpu").stages["segment"]
    assert estimate.seconds is None and estimate.disk_bytes > 0

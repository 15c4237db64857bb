"""`doctor`, on this machine and through a real SLURM."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from processes import MUMMYSEG, wait_until
from sites import SMALL, profile_file

import mummyseg
from mummyseg.driver.submission import check_site
from mummyseg.execution.profile import load_profile
from mummyseg.execution.sbatch import listed
from mummyseg.execution.slurm import Slurm


def tried(folder, wait=120, **keys):
    """The findings by their check, once it is seen that nothing is left behind."""
    (projects := folder / "it's 100%j").mkdir(exist_ok=True)
    result = mummyseg.doctor(projects / "new", cluster=profile_file(folder, **keys), wait=wait)
    assert not list(projects.iterdir()) and all(job.state == "COMPLETING" for job in listed())
    assert result.ok == (not result.exit_status()) == all(each.verdict != "fails" for each in result.findings)
    return {each.check: f"{each.verdict}: {each.text}" for each in result.findings}


def test_a_sound_site_is_tried_down_to_a_workers_task(slurm, tmp_path, monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "none")
    monkeypatch.setenv("HTTPS_PROXY", "http://ana:secret@127.0.0.1:9")
    found = tried(tmp_path)
    assert found["workers"] == "fine: On node1 they answered the scheduler at 127.0.0.1, over TLS."
    assert found["locks across nodes"].startswith("fine") and found["sbatch on nodes"].startswith("fine")
    assert found["variables"] == "handled: Kept from SLURM's commands: SBATCH_PARTITION."
    assert found["proxy"].startswith("handled") and "secret" not in str(found)


def test_a_node_that_may_not_submit_and_whose_locks_are_its_own(slurm, tmp_path):
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho not on nodes >&2; exit 1")
    (tmp_path / "sbatch").chmod(0o755)
    # A lock on a file that has lost its name keeps nobody out, as one on another node would not.
    found = tried(tmp_path, driver=SMALL | {"setup": [f"PATH={tmp_path}:$PATH", 'rm "$folder/lock"']})
    assert found["sbatch on nodes"].startswith("fails: node1 cannot submit jobs (not on nodes)")
    assert "`allocation: single`" in found["sbatch on nodes"] and found["locks across nodes"].startswith("handled")


@pytest.mark.parametrize(
    ("keys", "check", "words"),
    [
        ({"partition": "none"}, "profile", ["fails", "change `partition`"]),
        ({"setup": ["no-such-module || exit"]}, "nodes", ["fails", ": no-such-module: command not found.", "`setup`"]),
        ({"directives": ["--hold"], "wait": 4}, "nodes", ["untried", "--wait"]),
    ],
)
def test_a_trial_that_cannot_run_says_why(slurm, tmp_path, keys, check, words):
    found = tried(tmp_path, **keys)
    assert all(word in found[check] for word in words) and "workers" not in found, found


def test_ctrl_c_leaves_no_job_and_no_file(slurm, tmp_path):
    profile = profile_file(tmp_path, directives=["--hold"])
    process = subprocess.Popen(
        [*MUMMYSEG, "doctor", tmp_path, "--cluster", profile, "--wait", "300"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: list(tmp_path.glob("*/findings.jsonl")) and listed("--states=PENDING"))
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130 and not listed() and list(tmp_path.iterdir()) == [profile]


def test_a_first_profile_suits_the_site_and_replaces_no_file(slurm, tmp_path):
    result = mummyseg.doctor(tmp_path, write_profile=(file := tmp_path / "first.yaml"))
    assert result.ok and result.profile == file and "worker" in [each.check for each in result.findings]
    profile = load_profile(str(file))  # The one node has 4 cores and 16000M.
    assert (profile.partition, profile.jobs, profile.cores, profile.driver.cores) == ("main", 1, 3, 1)
    assert profile.memory + profile.driver.memory < 16000 * 2**20 and not check_site(Slurm(profile, tmp_path))
    file.write_text("# Mine.")
    with pytest.raises(mummyseg.OverwriteError):
        mummyseg.doctor(write_profile=file)
    assert file.read_text() == "# Mine."


def test_a_first_profile_that_cannot_be_written_leaves_no_file(slurm, tmp_path):
    def without_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))

    resource, command = pytest.importorskip("resource"), [*MUMMYSEG, "doctor", "--write-profile", "first.yaml"]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, preexec_fn=without_room, capture_output=True)
    assert done.returncode and b"too large" in done.stderr and not (tmp_path / "first.yaml").exists()


def test_an_install_that_cannot_keep_bytecode_has_it_in_the_users_cache(tmp_path):
    (package := tmp_path / "mummyseg/core").mkdir(parents=True)
    for name in ("__init__", "core/__init__", "core/caches", "core/errors", "core/lazy"):
        shutil.copy(Path(mummyseg.__file__).parent / f"{name}.py", package.parent / f"{name}.py")
    (package / "__pycache__").touch()  # Not even root can write into a file.
    variables = {"HOME": str(tmp_path), "PATH": os.defpath}
    subprocess.run([sys.executable, "-c", "import mummyseg.core.lazy"], cwd=tmp_path, env=variables, check=True)
    assert list(tmp_path.glob(".cache/mummyseg/bytecode/**/core/lazy.*.pyc"))

"""`make test-cluster`: a sweep on a real one-node SLURM that listens on loopback alone.

It needs root, and Debian's slurmctld, slurmd, slurm-client and munge.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import TINY_TEXTURE, analyse, overrides, tiny_study


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


@pytest.fixture
def cluster(monkeypatch):
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home.chmod(0o755)
        (home / "munge.key").write_bytes(os.urandom(128))
        (home / "munge.key").chmod(0o600)
        host = socket.gethostname().split(".")[0]
        (home / "slurm.conf").write_text(f"""
            ClusterName=test
            SlurmctldHost={host}(127.0.0.1)
            SlurmctldPort={free_port()}
            SlurmdPort={free_port()}
            CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
            AuthInfo=socket={home}/munge.socket,cred_expire=5
            SlurmUser=root
            StateSaveLocation={home}/state
            SlurmdSpoolDir={home}/spool
            SlurmctldPidFile={home}/slurmctld.pid
            SlurmdPidFile={home}/slurmd.pid
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            MpiDefault=none
            KillWait=1
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU
            SchedulerParameters=sched_interval=1,batch_sched_delay=0
            SlurmdParameters=config_overrides
            NodeName={host} NodeAddr=127.0.0.1 NodeHostname=localhost CPUs=2 RealMemory=8192
            PartitionName=test Nodes=ALL Default=YES State=UP
        """)
        monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))

        def start(*command):
            log = stack.enter_context((home / f"{command[0]}.log").open("w"))
            daemon = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(daemon.terminate)

        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
        start("munged", "--foreground", "--force", *(f"--{name}={home}/munge.{end}" for name, end in files.items()))
        wait_for((home / "munge.socket").exists, "munge", 10)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", host)
        stack.callback(slurm, "scancel", "--partition=test")
        wait_for(lambda: "idle" in slurm("sinfo"), "the node", 30)
        yield


def test_a_requeued_job_resumes_and_the_sweep_is_summed_up(cluster, droplets, tmp_path, cache):
    sweep, shared = tmp_path / "sweep", tmp_path / "cache"
    launcher = ["launcher=slurm", *overrides({"partition": "test", "gpus": 0, "cpus": 1, "memory_gb": 2}, "launcher.")]
    arguments = [
        *overrides(TINY_TEXTURE),
        "model.epochs=40",
        f"data.root={droplets}",
        "seed=0,1",
        "trainer.accelerator=cpu",
    ]
    command = [
        sys.executable,
        "-m",
        "dem.train",
        "-m",
        *launcher,
        *arguments,
        f"output_dir={sweep}",
        f"cache_dir={shared}",
    ]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"OMP_NUM_THREADS": "1"}) as submitter:
        try:
            wait_for(lambda: len(list(shared.glob("*/checkpoints/[!.]*.ckpt"))) == 2, "both jobs to be in training")
            job = slurm("squeue", "--noheader", "--array", "--format=%i").split()[0]
            slurm("scontrol", "requeue", job)
            wait_for(lambda: "PENDING" in slurm("squeue", "--noheader", "--format=%T", "--jobs", job), "the requeue")
            slurm("scontrol", "update", f"JobId={job}", "StartTime=now+6")  # SLURM would let it wait two minutes
            wait_for(lambda: "Restarts=1" in slurm("scontrol", "show", "job", job), "the restart")
            assert submitter.wait(300) == 0
        finally:
            submitter.kill()

    assert "".join(log.read_text() for log in sweep.glob(f"logs/{job}/*.out")).count("Checking images") == 2
    for seed, folder in enumerate(pd.read_csv(sweep / "jobs.csv").folder):
        study = tiny_study(data={"root": droplets}, model={"epochs": 40}, seed=seed, trainer={"accelerator": "cpu"})
        expected = analyse(study, cache).findings.patches
        found = pd.read_csv(sweep / folder / "patches.csv")
        assert found[["x", "y", "round"]].to_dict() == expected[["x", "y", "round"]].to_dict()
        assert (found.cluster == expected.cluster).mean() > 0.9  # another number of threads rounds differently
    assert pd.read_csv(sweep / "sweep.csv").finished.tolist() == [2]

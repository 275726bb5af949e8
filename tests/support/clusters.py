"""A real Slurm and a real Dask cluster, each private to whoever starts it."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.servers import find_program, wait_until

_COMMANDS = {n: find_program(n) for n in ("sbatch", "squeue", "scancel", "sinfo", "scontrol")}
_SLURM = """
ClusterName=test
SlurmctldHost={host}(192.0.2.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherParams=OverMemoryKill
JobAcctGatherFrequency=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
MessageTimeout=4
MaxArraySize=20
NodeName=DEFAULT CPUs={cores} RealMemory=64000
NodeName=n[1-2] NodeHostname={host} NodeAddr=192.0.2.1 Port=[7001-7002]
PartitionName=main Nodes=ALL Default=YES MaxTime=2-0 PriorityTier=1
PartitionName=single Nodes=n1 MaxCPUsPerNode=1 MaxTime=60 PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


def kill_tree(pid):
    """Frozen first, so that none of them sees another die."""
    with suppress(psutil.NoSuchProcess):
        tree = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in tree:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)


class Slurm:
    """Two nodes with no accounting, in a network namespace. It needs root.

    `path` has Slurm's commands, which enter that namespace and add their names to `calls`.
    """

    program = "slurmctld"

    def __init__(self, settings="", cores=8):
        self.folder = folder = Path(tempfile.mkdtemp(prefix="kotree-slurm-"))
        folder.chmod(0o755)
        self.path, self.calls, self.daemons = folder / "bin", folder / "calls", {}
        host = socket.gethostname().partition(".")[0]
        self.configuration = folder / "slurm.conf"
        self.configuration.write_text(
            _SLURM.format(folder=folder, host=host, cores=cores) + settings
        )
        # Slurm resolves no name while loopback has the only address.
        network = (
            "ip link set lo up; ip link add name va type veth peer name vb; "
            "ip address add 192.0.2.1/24 dev va; ip link set va up; ip link set vb up; echo; cat"
        )
        self.namespace = subprocess.Popen(
            ["unshare", "--net", "sh", "-ec", network],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"},
        )
        assert self.namespace.stdout.readline(), "cannot make a network namespace"
        self.enter = ["nsenter", f"--net=/proc/{self.namespace.pid}/ns/net"]
        self.enter += ["env", f"SLURM_CONF={self.configuration}"]
        self.path.mkdir()
        for name, program in _COMMANDS.items():
            real = " ".join([*self.enter, program])
            (self.path / name).write_text(
                f'#!/bin/sh\necho {name} >> {self.calls}\nexec {real} "$@"\n'
            )
            (self.path / name).chmod(0o755)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(64))
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={folder}/munge.{name}" for option, name in files.items()]
        self._start("munged", "munged", "--foreground", "--force", *options)
        wait_until((folder / "munge.socket").exists)
        self.start_controller()
        for node in ("n1", "n2"):
            self.start_node(node)
        wait_until(lambda: self.run("sinfo", "-hNp", "main", "-o", "%t").split() == ["idle"] * 2)

    def run(self, name, *words):
        return subprocess.run([self.path / name, *words], capture_output=True, text=True).stdout

    def start_controller(self):
        self._start("slurmctld", "slurmctld", "-D")
        wait_until(lambda: "is UP" in self.run("scontrol", "ping"))

    def start_node(self, node):
        self._start(node, "slurmd", "-D", "-N", node)

    def bring_back(self, node):
        """It is marked down first, as the controller would do by itself after five minutes."""
        self.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=lost")
        self.start_node(node)
        self.run("scontrol", "update", f"NodeName={node}", "State=RESUME")

    def stop(self, name):
        daemon = self.daemons.pop(name)
        daemon.terminate()
        daemon.wait()

    def lose_node(self, node):
        """As a power cut would. A job's slurmstepd is no child of slurmd."""
        daemon = self.daemons.pop(node)
        daemon.kill()
        daemon.wait()
        for process in self._in_namespace():
            with suppress(psutil.Error, OSError):
                # It writes its title over the start of its environment.
                marks = Path(f"/proc/{process.pid}/environ").read_bytes().split(b"\0")
                if f"KOTREE_TEST_DAEMON={node}".encode() in marks:
                    kill_tree(process.pid)

    def close(self):
        for process in self._in_namespace():
            kill_tree(process.pid)
        self.namespace.communicate()
        for daemon in self.daemons.values():
            daemon.wait()
        shutil.rmtree(self.folder)

    def _in_namespace(self):
        ours = os.readlink(f"/proc/{self.namespace.pid}/ns/net")
        assert ours != os.readlink("/proc/self/ns/net")
        found = []
        for process in psutil.process_iter():
            with suppress(OSError):
                if os.readlink(f"/proc/{process.pid}/ns/net") == ours:
                    found.append(process)
        return found

    def _start(self, name, program, *words):
        with (self.folder / f"{name}.log").open("a") as log:
            command = [*self.enter, f"KOTREE_TEST_DAEMON={name}", find_program(program), *words]
            self.daemons[name] = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder)


class Dask:
    """A scheduler on a port that outlives it, and workers that cannot import kotree."""

    def __init__(self):
        self.folder, self.workers = Path(tempfile.mkdtemp(prefix="kotree-dask-")), []
        for package in ("generator", "specs", "kotree"):
            (self.folder / f"{package}.py").write_text("raise ImportError('no kotree here')")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.scheduler = None
        self.start_scheduler()

    def start_scheduler(self):
        file = self.folder / "scheduler.json"
        file.unlink(missing_ok=True)
        if self.scheduler:
            self.scheduler.wait()
        self.scheduler = self._start(
            [], "scheduler", "--port", str(self.port), "--scheduler-file", file.name
        )
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        assert json.loads(file.read_text())["address"] == self.address

    def start_worker(self, threads, *options, hiding=None):
        """With `hiding`, that folder is empty for the worker. This needs root."""
        hide = ["unshare", "--mount", "sh", "-ec", 'mount -t tmpfs none "$0"; exec "$@"', hiding]
        options = "--nthreads", str(threads), "--no-nanny", "--local-directory", ".", *options
        self.workers.append(self._start(hide if hiding else [], "worker", self.address, *options))
        return self.workers[-1]

    def close(self):
        for process in (*self.workers, self.scheduler):
            if process.poll() is None:
                kill_tree(process.pid)
            process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _start(self, before, *words):
        private = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        with (self.folder / "log").open("a") as log:
            command = [*before, sys.executable, "-m", "dask", *words, *private]
            return subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder)

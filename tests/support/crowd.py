"""A fleet in memory whose jobs go to many users' hosts, some of them dishonest."""

import numpy as np

from assessment import Queue, Records
from generator import Conditions, Jobs, Outcomes, State
from generator.batches import Replicas
from generator.fleet import VolunteerFleet
from tests.support.studies import bowl


class Crowd:
    """Runs all that is queued at each `work`. `lies` has a function of the truth for each liar."""

    name = "crowd"

    def __init__(self, hosts=12, lies=(), noise=None, seed=0, owner=lambda hosts: hosts):
        self.hosts, self.lies, self.noise, self.owner = hosts, dict(lies), noise, owner
        self.rng = np.random.default_rng(seed)
        self.queue, self.known, self.sent = [], set(), []
        self.done = Outcomes.of([], State.OPEN, 1)
        self.reports = [self.done]

    def submit(self, jobs):
        self.queue.append(jobs[~np.isin(jobs.ids, list(self.known))])
        self.sent.append(self.queue[-1])
        self.known.update(jobs.ids.tolist())

    def resume(self, jobs):
        assert set(jobs.ids.tolist()) <= self.known

    def work(self, host=None):
        if not self.queue:
            return
        jobs, self.queue = Jobs.join(self.queue), []
        hosts = self.rng.integers(self.hosts, size=len(jobs)) if host is None else host
        hosts = np.full(len(jobs), hosts)
        values = 1 + bowl(jobs.params)
        values = self.noise(values, self.rng) if self.noise else values
        for liar, lie in self.lies.items():
            values[hosts == liar] = lie(values[hosts == liar])
        known = {"metrics": values[:, None], "hosts": hosts, "users": self.owner(hosts)}
        self.reports.append(Outcomes.of(jobs.ids, State.SUCCEEDED, 1, cpu_time=1, **known))
        self.done = Outcomes.join([self.done, self.reports[-1]])

    def collect(self):
        return self.done

    def acknowledge(self, ids):
        self.done = self.done[~np.isin(self.done.ids, ids)]

    def withdraw(self, ids):
        """Its hosts have taken every job."""

    def records(self, since):
        return Records(queue=Queue(sum(map(len, self.queue)), 0.0))

    def conditions(self):
        return Conditions(several_users=len(set(self.owner(np.arange(self.hosts)).tolist())) > 1)

    def now(self):
        return 0.0


def run(loop, crowd, ticks=1000):
    for _ in range(ticks):
        loop.tick()
        if loop.remaining == 0:
            return
        crowd.work()


class Volunteers(Crowd, VolunteerFleet):
    """Runs each job on as many hosts as its quorum says, and takes the first copy for canonical.

    A lie of NaN is a crash, and one of infinity is garbage. `release` gives each host's version.
    """

    def __init__(self, *arguments, rejects=(), **options):
        super().__init__(*arguments, **options)
        self.rejects, self.avoided, self.copies = rejects, {}, self.done
        self.release = lambda hosts: 101
        self.changes = {}  # for a version, a function of the truth

    def avoid(self, users):
        self.avoided |= users

    def work(self, host=None):
        if not self.queue:
            return
        jobs, self.queue = Jobs.join(self.queue), []
        keys, owners = self.rng.random((len(jobs), self.hosts)), self.owner(np.arange(self.hosts))
        for row in np.flatnonzero(jobs.urgent):
            keys[row] += 2 * np.isin(owners, list(self.avoided.get(jobs.ids[row], ())))
        if host is not None:
            keys[:, host] = -1
        order = np.argsort(keys, axis=1)
        # A host whose copy is rejected does not count toward the quorum.
        valid = np.cumsum(~np.isin(order, self.rejects), axis=1) - ~np.isin(order, self.rejects)
        rows, places = np.nonzero(valid < jobs.quorums[:, None])
        copies = self._results(jobs[rows], order[rows, places])
        self.copies = Outcomes.join([self.copies, copies[np.bincount(rows)[rows] > 1]])
        copies = copies[~np.isin(copies.hosts, self.rejects)]
        self.reports.append(copies[np.unique(copies.ids, return_index=True)[1]])
        self.done = Outcomes.join([self.done, self.reports[-1]])

    def replicas(self):
        self.copies = copies = self.copies[np.isin(self.copies.ids, self.done.ids)]
        return Replicas(**vars(copies), rejected=np.isin(copies.hosts, self.rejects))

    def conditions(self):
        newest = int(np.max(self.release(np.arange(self.hosts))))
        return super().conditions()._replace(version=f"{newest / 100:.2f}")

    def _results(self, jobs, hosts):
        values, versions = 1 + bowl(jobs.params), np.full(len(jobs), self.release(hosts))
        for version, change in self.changes.items():
            values[versions == version] = change(values[versions == version])
        values = self.noise(values, self.rng) if self.noise else values
        for liar, lie in self.lies.items():
            values[hosts == liar] = lie(values[hosts == liar])
        known = {"hosts": hosts, "users": self.owner(hosts), "versions": versions, "cpu_time": 1}
        copies = Outcomes.of(jobs.ids, State.SUCCEEDED, 1, metrics=values[:, None], **known)
        copies.mark(np.isnan(values), State.FAILED, "exit status 1")
        copies.mark(np.isinf(values), State.SET_ASIDE, "there is no error")
        copies.metrics[np.isinf(values)] = np.nan
        return copies

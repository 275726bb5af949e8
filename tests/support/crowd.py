"""A fleet in memory whose jobs go to many users' hosts, some of them dishonest."""

import numpy as np

from assessment import Queue, Records
from generator import Conditions, Jobs, Outcomes, State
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

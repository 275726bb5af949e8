"""A made-up cluster of 256 cores, for trying forecasts of wait without a real one.

Writes history.swf, and the queue at a busy and at an idle moment as busy.swf and idle.swf.
"""

import heapq
import random
from dataclasses import dataclass
from pathlib import Path

CORES, JOBS, DAY = 256, 6000, 86400


@dataclass
class Job:
    number: int
    submit: int
    cores: int
    run: int
    user: int
    start: int = -1

    def line(self, now: float) -> str:
        """In the Standard Workload Format, with -1 for what has not happened yet."""
        wait = self.start - self.submit if self.start < now else -1
        run, status = (self.run, 1) if self.start + self.run < now else (-1, -1)
        allocated = self.cores if wait >= 0 else -1
        fields = [self.number, self.submit, wait, run, allocated, -1, -1, self.cores, 4 * 3600, -1]
        return " ".join(map(str, [*fields, status, self.user, *[-1] * 6])) + "\n"


def submissions(rng: random.Random) -> list[Job]:
    """Two days of rush, and then three calm ones."""
    jobs, now = [], 0
    for number in range(1, JOBS + 1):
        now += 1 + round(rng.expovariate(1 / (700 if now % (5 * DAY) < 2 * DAY else 7000)))
        cores, run = 2 ** rng.randrange(8), rng.randrange(600, 4 * 3600)
        jobs.append(Job(number, now, cores, run, user=rng.randrange(1, 300)))
    return jobs


def schedule(jobs: list[Job]) -> None:
    """Starts whatever fits, oldest first, so that small jobs overtake large ones."""
    events = [(job.submit, job.number) for job in jobs]
    waiting: list[Job] = []
    free = CORES
    while events:
        now, number = heapq.heappop(events)
        if (job := jobs[number - 1]).start < 0:
            waiting.append(job)
        else:
            free += job.cores
        for job in waiting:
            if job.cores <= free:
                job.start, free = now, free - job.cores
                heapq.heappush(events, (now + job.run, job.number))
        waiting = [job for job in waiting if job.start < 0]


def main() -> None:
    jobs = submissions(random.Random(1))
    schedule(jobs)
    for name, now in {"history": float("inf"), "busy": 51.8 * DAY, "idle": 54.9 * DAY}.items():
        lines = (job.line(now) for job in jobs if job.submit < now)
        Path(f"{name}.swf").write_text(f"; MaxProcs: {CORES}\n{''.join(lines)}")


if __name__ == "__main__":
    main()

"""A scheduler's log at its debug level."""

import time


def request(asked=None, sent=(), idle=0, plan_class="", ago=0):
    """`asked` has seconds by processor. Each job that is sent takes 10 s at 2 GFLOPS."""
    messages = ["Request: [USER#1] [HOST#1] [IP 192.0.2.1] client 7.20.5"]
    for kind, seconds in ({"CPU": 0} | (asked or {"CPU": 100})).items():
        instances = idle if seconds else 0
        messages.append(f"[send] {kind}: req {seconds:.2f} sec, {instances:.2f} instances; est")
    messages.append("[send] on_frac 1.000000 active_frac 1.000000 gpu_active_frac 0.500000")
    for name in sent:
        app = name.partition("_")[0]
        messages += [
            f"[send] Sending app_version {app} 1 100 {plan_class}; projected 2.00 GFLOPS",
            f"[send] [HOST#1] sending [RESULT#1 {name}_0] (est. dur. 10.00s (0h00m10s00))",
        ]
    messages.append(f"Sending reply to [HOST#1]: {len(sent)} results, delay req 7.00")
    stamp = time.strftime("%F %T", time.localtime(time.time() - ago))
    return "".join(f"{stamp}.5000 [PID=7    ]    {message}\n" for message in messages)


def log_requests(project, *requests, host="web"):
    path = project.directory / f"log_{host}" / "scheduler.log"
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.writelines(requests)

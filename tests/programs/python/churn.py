"""Methods of one name and shape are made and freed in turn, at the same addresses. Then it exits at once."""
import gc
import json
import os
import time

phases = []
for number in range(30):
    scope = {"time": time}
    exec(f"class C{number:02}:\n def job_{number // 2:02}(until):\n  while time.monotonic_ns() < until: pass", scope)  # noqa: S102
    job, began = getattr(scope[f"C{number:02}"], f"job_{number // 2:02}"), time.monotonic_ns()
    job(began + 6_000_000)
    phases.append([getattr(job.__code__, "co_qualname", job.__name__), began, time.monotonic_ns()])
    del scope, job
    gc.collect()
print(json.dumps(phases), flush=True)
os._exit(0)

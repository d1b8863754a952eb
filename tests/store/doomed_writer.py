"""Does one job on a copy of a store for each point at which it can go wrong, and prints the ends.

The arguments are the store, the job (`add` or `delete`), and the fault (`kill` or `full`).
"""

import itertools
import json
import os
import resource
import shutil
import signal
import sys

from os_calls import wrap_os_call

import truthset as ts
from support import CountError, highway

original, job, fault = sys.argv[1:]
case, predictions = highway(6, seed=1)
model = ts.Model("doomed", lambda frame: predictions[int(frame.locator[0])], version="1")


def kill_at(point):
    """Before each call that changes a folder or syncs a file."""
    calls = itertools.count()

    def doomed(function):
        def call(*arguments, **options):
            if next(calls) == point:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return call

    for name in ("fsync", "rename", "replace", "unlink"):
        wrap_os_call(name, doomed)


def fill_at(point):
    """The system itself refuses to let a file grow."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (point * 700, point * 700))


for point in itertools.count():
    path = shutil.copytree(original, f"{original}-{point}")
    if not os.fork():
        {"kill": kill_at, "full": fill_at}[fault](point)
        try:
            if job == "add":
                ts.evaluate(model, case, CountError(), store=path, progress=False)
            else:
                ts.Store(path).delete("doomed")
        except ts.TruthsetError as error:
            os._exit(2 if f"the store {path} cannot be written" in str(error) else 1)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    print(json.dumps([path, status]), flush=True)
    if status in (0, 1):
        break

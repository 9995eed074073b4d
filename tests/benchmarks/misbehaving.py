"""Jobs for the workers of `python -m benchmarks gpu`, which must be able to import them."""

import os
import subprocess
import time


def items(names, link):
    for name in filter(link.claim, names):
        if name == "hang":
            child = subprocess.Popen(["sleep", "600"])
            print(child.pid)
            child.wait()
        if name == "crash":
            os._exit(3)
        if name == "error":
            raise ValueError("on purpose")
        link.report("passed")


def timed(name, link):
    link.claim(name)
    link.report("passed", "ready")
    link.wait_until_alone()
    link.report("passed", "began")
    time.sleep(0.1)
    link.report("passed", "ended")

"""Runs a command, and writes its seconds, CPU seconds and peak kilobytes to a file.

It is a small process of its own because Linux counts the starter's memory into a command's peak.
"""

import os
import sys
import time

if __name__ == "__main__":
    figures, *command = sys.argv[1:]
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    seconds = time.perf_counter() - started
    with open(figures, "w") as file:
        print(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=file)
    sys.exit(os.waitstatus_to_exitcode(status))

"""Another program that holds files, as a virus scanner or Excel does on Windows."""

import errno
import os
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path


class Holder:
    """Refuses to rename, replace or delete the files whose names it is given."""

    def __init__(self):
        self.names, self.times, self.refusals = (), 0, Counter()

    def once(self):
        """Every change is refused the first time."""
        self.names, self.times = ["*"], 1

    def for_good(self, *names):
        """`a>b` holds only the step from the name `a` to the name `b`."""
        self.names, self.times = names, float("inf")

    def let_go(self):
        self.names = ()

    def refusing(self, change):
        def refuse(*paths, **options):
            names = [Path(path).name for path in paths]
            is_held = any(fnmatchcase(name, held) for name in (*names, ">".join(names)) for held in self.names)
            if is_held and self.refusals[paths] < self.times and (options or os.path.lexists(paths[0])):
                self.refusals[paths] += 1
                raise PermissionError(errno.EACCES, "The file is being used by another process", str(paths[0]))
            return change(*paths, **options)

        return refuse


class Clock:
    """Time passes only in sleep, and at once."""

    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

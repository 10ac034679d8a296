"""Spins for two seconds below a number of different functions. Usage: deep.py DEPTH"""

import sys

depth = int(sys.argv[1])
calls = "".join(f"def f{number}(): f{number + 1}()\n" for number in range(depth))
spin = f"def f{depth}():\n while time.process_time() < 2:\n  for _ in range(99999): pass\n"
exec(f"import time\n{calls}{spin}f0()")  # noqa: S102

"""Two threads that spend three seconds in the interpreter, its C modules, zlib and OpenSSL."""

import hashlib
import json
import re
import threading
import time
import zlib


def work(deadline: float) -> None:
    while time.monotonic() < deadline:
        text = json.dumps([{"id": n, "name": str(n) * 5} for n in range(2000)])
        json.loads(text)
        re.findall(r"\d+", text)
        zlib.compress(text.encode())
        hashlib.sha512(text.encode()).digest()
        sorted(text)
        pow(3, 2**500, 2**521 - 1)


def main() -> None:
    deadline = time.monotonic() + 3
    threads = [threading.Thread(target=work, args=(deadline,)) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    main()

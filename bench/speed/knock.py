"""Asks a sidecar for `/health` over and over until a line comes in, then prints the longest wait in seconds."""

import sys
import threading
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit


def main(url: str) -> None:
    connection, longest = HTTPConnection(urlsplit(url).netloc), 0.0
    waiting = threading.Thread(target=sys.stdin.readline)
    waiting.start()
    print("Asking.", flush=True)
    while waiting.is_alive():
        started = time.perf_counter()
        connection.request("GET", "/health")
        connection.getresponse().read()
        longest = max(longest, time.perf_counter() - started)
        time.sleep(0.005)
    print(longest)


if __name__ == "__main__":
    main(sys.argv[1])

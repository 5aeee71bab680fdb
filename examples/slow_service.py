#!/usr/bin/env python3
"""A service to try the gateway on: four workers that take 50 ms a request, so 80 a second at best.

Like most servers, it queues whatever arrives, and finishes work whose caller has left.
"""

import contextlib
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WORKERS = ThreadPoolExecutor(4)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        WORKERS.submit(time.sleep, 0.05).result()
        with contextlib.suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Content-Length", "6")
            self.end_headers()
            self.wfile.write(b"hello\n")

    def log_message(self, *_: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 1024


if __name__ == "__main__":
    with Server(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 9001), Handler) as server:
        print("serving on {}:{}".format(*server.server_address), flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()

"""Stands in for `vllm serve`: an HTTP port, and beside it a ZeroMQ ROUTER that one message ends.

It prints a line for everything that reaches the ROUTER, a bare connection included.
"""

import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import zmq


class Pages(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        if self.path == "/metrics":
            self.wfile.write(Path(os.environ["PAGE"]).read_bytes())

    def log_message(self, *_: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    def handle_error(self, *_: object) -> None:
        """A client that is stopped in mid-request is no news."""


def main() -> None:
    router = zmq.Context().socket(zmq.ROUTER)
    monitor = router.get_monitor_socket(zmq.EVENT_ACCEPTED)
    router.bind(f"tcp://127.0.0.1:{os.environ['VLLM_NIXL_SIDE_CHANNEL_PORT']}")
    server = Server(("127.0.0.1", int(sys.argv[sys.argv.index("--port") + 1])), Pages)
    threading.Thread(target=server.serve_forever).start()
    print("ready", flush=True)

    while True:
        readable, _, _ = zmq.select([monitor, router], [], [])
        if monitor in readable:
            monitor.recv_multipart()
            print("connection", flush=True)
        if router in readable:
            router.close(linger=0)
            print("message", flush=True)
            threading.Event().wait()


main()

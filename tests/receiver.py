"""A webhook on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Receiver(ThreadingHTTPServer):
    """Answers with `statuses` in turn, and then with 200. None drops the connection."""

    SECRET, RETRY_AFTER = "s3cret-path", 30

    def __init__(self, *statuses):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.statuses, self.bodies = list(statuses), []
        self.url = f"http://127.0.0.1:{self.server_port}/services/{self.SECRET}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        if status := self.server.statuses.pop(0) if self.server.statuses else 200:
            self.send_response(status)
            self.send_header("Location", self.server.url)
            if status == 429:
                self.send_header("Retry-After", str(self.server.RETRY_AFTER))
            self.end_headers()

    def log_message(self, *_):
        pass

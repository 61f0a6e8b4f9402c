#!/usr/bin/env python3
"""A stand-in for a blog. POST /posts/ID publishes, and GET /posts/ID finds a post.

Like most real sites, it would gladly publish the same post twice.
"""

import http.server
import sys

posts = set()


class Site(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        posts.add(self.path)
        print("published", self.path.rsplit("/", 1)[-1], flush=True)
        self.answer(201)

    def do_GET(self):
        self.answer(200 if self.path in posts else 404)

    def answer(self, status):
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8642), Site)
print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()

from .wire import Wire, connect, head, to_bytes


class Client(Wire):
    """One caller's connection."""

    def __init__(self, address, source=None, **tls):
        super().__init__(connect(address, source, **tls))
        self.address = "localhost" if address.startswith("unix:") else address

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def begin(self, method="GET", target="/", headers=None, body=None):
        """Sends a request, and does not wait. A Content-Length in `headers` overrides the true one."""
        fields = {"Host": self.address, "Content-Length": None if body is None else len(body)}
        self.send(head(f"{method} {target} HTTP/1.1", fields | (headers or {})) + to_bytes(body or b""))
        return self

    def response(self, method="GET"):
        message = self.read_head()
        assert message.line.startswith(("HTTP/1.1 ", "HTTP/1.0 ")), message
        if method == "HEAD" or message.status < 200 or message.status in (204, 304):
            return message
        return self.read_body(message, until_close=True)

    def request(self, method, target="/", headers=None, body=None):
        return self.begin(method, target, headers, body).response(method)

    def get(self, target="/", headers=None):
        return self.request("GET", target, headers)

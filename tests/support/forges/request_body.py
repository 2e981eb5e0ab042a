"""`http.server` leaves the body to the handler, and git sends a large push in chunks."""


def read_body(handler):
    if handler.headers.get("Transfer-Encoding") != "chunked":
        return handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
    content = b""
    while size := int(handler.rfile.readline(), 16):
        content += handler.rfile.read(size + 2)[:-2]
    handler.rfile.readline()
    return content

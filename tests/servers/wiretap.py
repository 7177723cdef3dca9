"""A relay on loopback that notes what a client sends, and can cut, stall or reset the answers."""

import contextlib
import select
import socket
import socketserver
import ssl
import struct
import threading


class Tap(socketserver.ThreadingTCPServer):
    """After `limit` bytes of answers in all it hangs up, or with `stalls` goes silent.

    `rewrite` sees each piece that the client sends, before the server does. Where `resets` is true of
    a piece, the connection is reset in place of the answer, so the server has done what was asked.
    With a cluster's `credentials` it is a member at both ends, and so sees what TLS hides.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(
        self,
        target,
        limit=float("inf"),
        stalls=False,
        rewrite=lambda piece: piece,
        resets=lambda piece: False,
        credentials=None,
    ):
        super().__init__(("127.0.0.1", 0), Relay)
        self.target, self.left, self.stalls, self.rewrite = target, limit, stalls, rewrite
        self.resets, self.credentials = resets, credentials
        self.port, self.sent, self.ended = self.server_address[1], [], threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.ended.set()
        self.shutdown()
        self.server_close()

    def secured(self, line, is_server):
        if not self.credentials:
            return line
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
        context.load_cert_chain(self.credentials)
        context.load_verify_locations(self.credentials)
        context.set_alpn_protocols(["h2"])
        name = None if is_server else "ingestia-cluster"
        return context.wrap_socket(line, server_side=is_server, server_hostname=name)

    def heard(self):
        return b"".join(self.sent).lower()


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        tap, is_doomed = self.server, False
        with (
            tap.secured(socket.create_connection(("127.0.0.1", tap.target)), is_server=False) as server,
            contextlib.suppress(OSError),
        ):
            client = tap.secured(self.request, is_server=True)
            while tap.left > 0:
                for side in select.select([client, server], [], [])[0]:
                    piece = side.recv(1 << 16)
                    if not piece:
                        return
                    if side is client:
                        tap.sent.append(piece[:2000])
                        is_doomed |= tap.resets(piece)
                        server.sendall(tap.rewrite(piece))
                    elif is_doomed:
                        # Closing with no time to linger sends a reset.
                        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                        client.close()
                        return
                    else:
                        tap.left -= len(piece)
                        client.sendall(piece)
            if tap.stalls:
                tap.ended.wait()

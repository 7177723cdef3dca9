"""A relay on loopback that notes what a client sends, and can cut, stall or reset the answers."""

import contextlib
import select
import socket
import socketserver
import struct
import threading


class Tap(socketserver.ThreadingTCPServer):
    """After `limit` bytes of answers in all it hangs up, or with `stalls` goes silent.

    `rewrite` sees each piece that the client sends, before the server does. Where `resets` is true of
    a piece, the connection is reset in place of the answer, so the server has done what was asked.
    """

    daemon_threads = True

    def __init__(
        self,
        target,
        limit=float("inf"),
        stalls=False,
        rewrite=lambda piece: piece,
        resets=lambda piece: False,
    ):
        super().__init__(("127.0.0.1", 0), Relay)
        self.target, self.left, self.stalls, self.rewrite = target, limit, stalls, rewrite
        self.resets = resets
        self.port, self.sent, self.ended = self.server_address[1], [], threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.ended.set()
        self.shutdown()
        self.server_close()

    def heard(self):
        return b"".join(self.sent).lower()


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        tap, client, is_doomed = self.server, self.request, False
        with socket.create_connection(("127.0.0.1", tap.target)) as server, contextlib.suppress(OSError):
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

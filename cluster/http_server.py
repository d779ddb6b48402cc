"""An ASGI application on a port, served from a thread of its own."""

import socket
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from packshot.cluster.ports import listen
from packshot.proto.errors import ClusterError
from packshot.proto.serving import Certificate, join_address


class HttpServer:
    def __init__(self, app: ASGIApp, host: str, port: int, certificate: Certificate | None) -> None:
        """Port 0 takes a free one. Connections are accepted from now on."""
        self._server = uvicorn.Server(_config(app, certificate))
        try:
            listener = listen(host, port)
        except (OSError, OverflowError) as error:
            raise ClusterError(
                f"cannot listen on {join_address(host, port)} for HTTP: choose another --http-port ({error})"
            ) from error
        # Connections inherit it. Otherwise a body waits 40 ms for the acknowledgement of its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"{'https' if certificate else 'http'}://{join_address(host, listener.getsockname()[1])}"
        self._thread = threading.Thread(None, self._server.run, "packshot-http", [[listener]], daemon=True)
        self._thread.start()

    def stop(self, grace: float = 0) -> None:
        """Running requests get `grace` seconds."""
        self._server.config.timeout_graceful_shutdown = max(1, round(grace))
        self._server.should_exit = True
        self._thread.join()


def _config(app: ASGIApp, certificate: Certificate | None) -> uvicorn.Config:
    with ExitStack() as stack:
        tls: dict[str, Any] = {}
        if certificate:  # Python's ssl reads files only; this folder is private, and gone in a moment
            pem = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "certificate.pem"
            pem.write_bytes(certificate.key + b"\n" + certificate.chain)
            tls["ssl_certfile"] = pem
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            **tls,
        )
        config.load()
    return config

"""The explorer over HTTP, for the browser on this machine alone."""

import logging
import mimetypes
import os
import socket
from collections.abc import Callable

import numpy as np
from flask import Flask, Response, abort, request
from pydantic_core import to_json
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.explore._explorer import Explorer, SupersededError
from fuzzyctl.explore._rule_view import Viewpoint
from fuzzyctl.formats.validation import Table, validated

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES = 1_000_000

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Question(Table):
    token: str
    edits: dict[int, str] = {}  # noqa: RUF012  (pydantic copies it.)
    viewpoint: Viewpoint = Viewpoint()
    case: str = ""
    name: str = ""


def _json(value: object, status: int = 200) -> Response:
    """What is not finite becomes null, which the page draws as a gap."""
    body = to_json(value, inf_nan_mode="null", fallback=lambda array: np.asarray(array).tolist())
    return Response(body, status, mimetype="application/json")


def _application(explorer: Explorer) -> Flask:
    mimetypes.add_type("text/javascript", ".js")  # Some Windows registries call it text, which browsers will not run.
    app = Flask(__name__)
    # A foreign site can point its own name at 127.0.0.1, and would then be of the same origin as this page.
    app.config.update(TRUSTED_HOSTS=[LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES)
    answers: dict[str, Callable[[_Question], object]] = {
        "check": lambda asked: explorer.check(asked.edits),
        "rules": lambda asked: explorer.rules(asked.edits, asked.viewpoint),
        "response": lambda asked: explorer.response(asked.edits, asked.case),
        "first_look": lambda asked: explorer.first_look(asked.edits)._asdict(),
        "verdict": lambda asked: explorer.verdict(asked.edits)._asdict(),
        "save": lambda asked: explorer.save(asked.edits, asked.name),
    }

    @app.before_request
    def refuse_other_origins() -> None:
        if request.origin not in (None, f"http://{request.host}"):
            abort(403, "only the explorer's own page may ask.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/outline")
    def outline() -> Response:
        return _json(explorer.outline())

    @app.post(f"/api/<any({', '.join(answers)}):topic>")
    def answer(topic: str) -> Response:
        asked = validated(_Question, request.get_json())
        if asked.token != explorer.token:
            raise FuzzyctlError("this page belongs to an explorer that has ended; reload it.")
        with np.errstate(all="ignore"):  # An edit may overflow, which the answer shows.
            return _json(answers[topic](asked))

    app.register_error_handler(FuzzyctlError, lambda error: _json({"error": str(error)}, 422))
    app.register_error_handler(SupersededError, lambda error: _json(None))
    app.register_error_handler(HTTPException, lambda error: _json({"error": error.description}, error.code))
    return app


def listen(explorer: Explorer, port: int = 0) -> BaseWSGIServer:
    """A server on 127.0.0.1, ready to `serve_forever`. Port 0 is any free one."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # It would print every request.
    try:
        bound = socket.create_server((LOOPBACK, port))  # werkzeug ends the process if it cannot bind.
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise FuzzyctlError(f"cannot listen on port {port}: {cause}. Leave out --port to take a free one.") from None
    with bound:
        return make_server(LOOPBACK, port, _application(explorer), threaded=True, fd=bound.fileno())


def address_of(server: BaseWSGIServer) -> str:
    """The page's URL."""
    return f"http://{LOOPBACK}:{server.socket.getsockname()[1]}/"

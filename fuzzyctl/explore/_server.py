"""The explorer over HTTP, for the browser on this machine alone."""

import logging
import mimetypes
import os
import secrets
import socket
import warnings
from collections.abc import Callable
from typing import cast

import numpy as np
from flask import Flask, Response, abort, redirect, request
from pydantic import JsonValue
from pydantic_core import to_json
from werkzeug import wrappers
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from fuzzyctl.errors import FuzzyctlError, NoRuleWarning
from fuzzyctl.explore._explorer import Explorer, SupersededError
from fuzzyctl.explore._rule_view import Viewpoint
from fuzzyctl.explore._tuning import MAX_TABLE_BYTES, TuningRequest
from fuzzyctl.formats.validation import Table, validated

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES = 1_000_000

_TOKEN_BYTES = 24
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Question(Table):
    """Each topic reads the fields that it needs."""

    tab: str = ""
    revision: int = 0
    edit: dict[str, JsonValue] = {}  # noqa: RUF012  (pydantic copies it.)
    gesture: str = ""
    steps: int = 0
    variable: int = 0
    is_zoomed: bool = False
    lists_all: bool = False
    viewpoint: Viewpoint = Viewpoint()
    case: str = ""
    tuning: TuningRequest = TuningRequest()
    name: str = ""


def _json(value: object, status: int = 200) -> Response:
    """What is not finite becomes null, which the page draws as a gap."""
    body = to_json(value, inf_nan_mode="null", fallback=lambda array: np.asarray(array).tolist())
    return Response(body, status, mimetype="application/json")


def _answers(explorer: Explorer) -> dict[str, Callable[[_Question], object]]:
    return {
        "open": lambda asked: explorer.open(asked.tab),
        "edit": lambda asked: explorer.edit(asked.tab, asked.edit, asked.gesture),
        "move": lambda asked: explorer.move(asked.tab, asked.steps),
        "restore": lambda asked: explorer.restore(asked.tab, asked.revision),
        "terms": lambda asked: explorer.terms(
            asked.tab, asked.revision, asked.variable, is_zoomed=asked.is_zoomed, lists_all=asked.lists_all
        ),
        "rules": lambda asked: explorer.rules(asked.tab, asked.revision, asked.viewpoint),
        "response": lambda asked: explorer.response(asked.tab, asked.revision, asked.case),
        "first_look": lambda asked: explorer.first_look(asked.tab, asked.revision),
        "verdict": lambda asked: explorer.verdict(asked.tab, asked.revision),
        "tune": lambda asked: explorer.tune(asked.tab, asked.tuning),
        "tuning": lambda asked: explorer.tuning(asked.tab),
        "stop": lambda asked: explorer.tuning(asked.tab, stop=True),
        "save": lambda asked: explorer.save(asked.tab, asked.revision, asked.name),
    }


def _matches(given: str, secret: str) -> bool:
    return bool(secret) and secrets.compare_digest(given.encode(errors="replace"), secret.encode())


def _application(explorer: Explorer) -> Flask:
    """Everything lies below a secret token, so that other users of the machine can reach nothing."""
    mimetypes.add_type("text/javascript", ".js")  # Some Windows registries call it text, which browsers will not run.
    token = secrets.token_hex(_TOKEN_BYTES)
    app = Flask(__name__, static_url_path=f"/{token}/static")
    # A foreign site can point its own name at 127.0.0.1, and would then be of the same origin as this page.
    app.config.update(TRUSTED_HOSTS=[LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES, TOKEN=token)
    answers = _answers(explorer)

    @app.before_request
    def refuse_strangers() -> wrappers.Response | None:
        own_origin = f"http://{request.host}"  # This refuses a host that is not trusted.
        if request.origin not in (None, own_origin):
            abort(403, "only the explorer's own page may ask.")
        given = request.path.split("/")[1]
        if _matches(given, app.config.get("TICKET", "")) and app.config.pop("TICKET", ""):
            return redirect(f"/{token}/")
        if not _matches(given, token):
            abort(403, "open the whole address that fuzzyctl explore printed, with its token.")
        return None

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.get(f"/{token}/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.post(f"/{token}/api/<any({', '.join(answers)}):topic>")
    def answer(topic: str) -> Response:
        if topic == "tune":
            request.max_content_length = 2 * MAX_TABLE_BYTES  # Base 64 is a third longer.
        asked = validated(_Question, request.get_json())
        with np.errstate(all="ignore"):  # An edit may overflow, which the answer shows.
            return _json(answers[topic](asked))

    app.register_error_handler(FuzzyctlError, lambda error: _json({"error": str(error)}, 422))
    app.register_error_handler(SupersededError, lambda error: _json(None))
    app.register_error_handler(HTTPException, lambda error: _json({"error": error.description}, error.code))
    return app


def listen(explorer: Explorer, port: int = 0) -> BaseWSGIServer:
    """A server on 127.0.0.1, ready to `serve_forever`. Port 0 is any free one."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # It would print every request.
    warnings.filterwarnings("ignore", category=NoRuleWarning)  # The page says where no rule fires.
    try:
        bound = socket.create_server((LOOPBACK, port))  # werkzeug ends the process if it cannot bind.
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise FuzzyctlError(f"cannot listen on port {port}: {cause}. Leave out --port to take a free one.") from None
    with bound:
        return make_server(LOOPBACK, port, _application(explorer), threaded=True, fd=bound.fileno())


def _address(server: BaseWSGIServer, secret: str) -> str:
    return f"http://{LOOPBACK}:{server.socket.getsockname()[1]}/{secret}/"


def address_of(server: BaseWSGIServer) -> str:
    """The page's URL, with its token."""
    return _address(server, cast(Flask, server.app).config["TOKEN"])


def launch_address_of(server: BaseWSGIServer) -> str:
    """A URL that leads to the page once. It is for a browser's command line, which other users can read."""
    ticket = secrets.token_hex(_TOKEN_BYTES)
    cast(Flask, server.app).config["TICKET"] = ticket
    return _address(server, ticket)

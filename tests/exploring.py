"""An explorer on a free port of 127.0.0.1, and a client that talks to that one alone."""

import http.client
import json
import threading
from collections import defaultdict
from contextlib import contextmanager
from urllib.parse import urlsplit

from conftest import ROOT

from fuzzyctl.explore import Explorer, address_of, listen

FAN = ROOT / "tests" / "fixtures" / "fan.fis"
SERVOS = ROOT / "tests" / "fixtures" / "v2"


class RefusedError(Exception):
    """The server's explanation."""


class Client:
    """One tab. Its `state` is the last that the server gave."""

    def __init__(self, url):
        self.url = url
        self.port = urlsplit(url).port
        self.about = {"tab": ""}
        self.state = {"revision": 0}
        self.about = self.post("open")
        self.state = self.about["state"]

    def request(self, method, path, body=None, headers=None, *, with_token=True):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        path = urlsplit(self.url).path.rstrip("/") * with_token + path
        try:
            connection.request(method, path, body, {"Content-Type": "application/json", **(headers or {})})
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()

    def body(self, **more):
        return json.dumps({"tab": self.about["tab"], "revision": self.state["revision"], **more})

    def post(self, topic, **more):
        """About the model as it stands."""
        status, text = self.request("POST", f"/api/{topic}", self.body(**more))
        answer = json.loads(text)
        if status == 422:
            raise RefusedError(answer["error"])
        assert status == 200, answer
        if topic in ("edit", "move", "restore", "tune"):
            self.state = answer
        elif topic in ("tuning", "stop"):
            self.state = answer.get("state", self.state)
        return answer

    def edit(self, kind, **more):
        return self.post("edit", edit={"kind": kind, **more})

    def _places(self):
        """By the name of each numeric field, the edit that takes its text, and its place there."""
        names = [", ".join(filter(None, [own["group"], own["row"], own["label"]])) for own in self.state["gains"]]
        found = {name: (("SetGains",), place) for place, name in enumerate(names)}
        system = self.state["system"] or {"inputs": [], "outputs": []}
        titles = [f"{side.title()} {own['name']}" for side in ("input", "output") for own in system[f"{side}s"]]
        for variable, title in enumerate(titles):
            for term, own in enumerate(self.post("terms", variable=variable, lists_all=True)["terms"]):
                for place, field in enumerate(own["fields"]):
                    found[f"{title}, {own['name']}, {field['label']}"] = (("SetNumbers", variable, term), place)
        return found

    def ask(self, topic, numbers=None, **more):
        """About the original with other `numbers`, which go by the fields' names on the page."""
        self.post("restore", revision=self.about["original"])
        places = self._places() if numbers else {}
        edits = defaultdict(dict)
        for name, number in (numbers or {}).items():
            edit, place = places[name]
            edits[edit][place] = str(number)
        for (kind, *term), texts in edits.items():
            self.edit(kind, texts=texts, **dict(zip(("variable", "term"), term, strict=False)))
        return self.state["warnings"] if topic == "check" else self.post(topic, **more)

    def refusal(self, topic, numbers=None, **more):
        try:
            answer = self.ask(topic, numbers, **more)
        except RefusedError as error:
            return str(error)
        raise AssertionError(f"it was not refused: {answer}")


@contextmanager
def serving(explorer):
    with listen(explorer) as server:
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def exploring(file, folder, scenario=None):
    with serving(Explorer(file, scenario, folder=folder)) as server:
        yield Client(address_of(server))

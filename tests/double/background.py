"""Replies made in the background: the POST only gives an id, and a GET fetches the reply or its stream."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

from tests.double.exchange import Refusal, Refused
from tests.double.routes import STREAMS
from tests.double.wire import without

FETCH = re.compile(r"(?P<base>.*/(responses|interactions))/(?P<id>[^/]+)")


def polled(url):
    """The URL that made the job which `url` asks after, and the job's id."""
    match = FETCH.fullmatch(url.partition("?")[0])
    return match and (match["base"], match["id"])


def begin(exchange, reply, events, polls):
    """Returns what the POST answers, if it does not stream."""
    job = exchange.memory.jobs[exchange.route.host, reply["id"]] = Job(exchange.route.dialect, reply, events, polls)
    return job.pending("queued")


def find(memory, host, reply_id):
    if (host, reply_id) not in memory.jobs:
        raise Refused(Refusal("background", f"Response with id '{reply_id}' not found.", 404))
    return memory.jobs[host, reply_id]


@dataclass
class Job:
    dialect: str
    reply: dict
    events: list | None  # Only a job that began as a stream can be streamed again.
    polls_left: int

    def pending(self, status):
        if self.dialect == "interactions":
            return {**without(self.reply, "steps", "usage"), "status": "in_progress"}
        return {**self.reply, "status": status, "output": [], "usage": None}

    def fetch(self, url, delivery):
        query = parse_qs(urlsplit(url).query)
        if query.get("stream") != ["true"]:
            self.polls_left -= 1
            return delivery.plain(self.pending("in_progress") if self.polls_left >= 0 else self.reply)
        if self.events is None:
            raise Refused(Refusal("background", "This response cannot be streamed: it was created with stream=false."))
        seen = int((query.get("starting_after") or query.get("last_event_id") or ["-1"])[0])
        return delivery.stream(STREAMS[self.dialect], self.events[seen + 1 :])

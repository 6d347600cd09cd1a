"""A strict stand-in for the model providers. It shares no code with the product, so it can judge it."""

from tests.double.exchange import Answer, Author, Call, Refusal, Usage
from tests.double.ledger import Entry
from tests.double.outages import Outage
from tests.double.provider import Failure, Provider
from tests.double.script import Say, Seen, work_then_answer
from tests.double.server import Server, serve
from tests.double.sigv4 import AWS_ACCESS_KEY, AWS_SECRET_KEY

__all__ = [
    "AWS_ACCESS_KEY",
    "AWS_SECRET_KEY",
    "Answer",
    "Author",
    "Call",
    "Entry",
    "Failure",
    "Outage",
    "Provider",
    "Refusal",
    "Say",
    "Seen",
    "Server",
    "Usage",
    "serve",
    "work_then_answer",
]

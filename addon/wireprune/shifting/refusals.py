"""After a refusal on policy, a conversation goes only to the host that the agent asks, or to the one that refused."""

from wireprune.model.fingerprints import digest
from wireprune.model.history import Kind, Role, parts_of
from wireprune.model.shifts import PolicyRefusal
from wireprune.shifting.context import Address, RequestContext
from wireprune.shifting.destinations import Destination, UnusableTarget
from wireprune.store import refusals
from wireprune.store.database import Database


def refusal_by(to: Destination, context: RequestContext) -> PolicyRefusal:
    return PolicyRefusal(_host(to.address), digest(context.parsed.fields.prompt or context.parsed.last_prompt))


def refused_conversation(database: Database, context: RequestContext) -> int | None:
    """For a request that names no session and holds no known turn."""
    parsed = context.parsed
    parts = parts_of(entry for entry in parsed.history.rounds[-1].heard if entry.role is Role.USER)
    texts = [parsed.fields.prompt, *(part.text for part in parts if part.kind is Kind.TEXT)]
    return refusals.conversation_with(database, (digest(text) for text in texts if text))


def check(database: Database, conversation: int | None, context: RequestContext, to: Destination) -> None:
    """Raises UnusableTarget."""
    if not to.crosses or to.address.origin == context.address.origin:
        return
    hosts = refusals.hosts(database, conversation, context.last_turn.conversation if context.last_turn else None)
    if hosts and _host(to.address) not in hosts:
        raise UnusableTarget(
            "a content policy refused the conversation, so it goes to no other host until `wireprune shift reset`"
        )


def _host(address: Address) -> str:
    return f"{address.host.lower()}:{address.port}"

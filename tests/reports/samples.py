"""Conversations and captures that several test files use."""

from mitmproxy import connection, http, io
from mitmproxy.addons.savehar import SaveHar

from tests.double import Provider
from tests.rig import ROOT
from tests.simulated import Agent, Habits, Target

FLOWS = ROOT / "flows"
# The price list knows these two.
CLAUDE = Target("anthropic", "api.anthropic.com", "claude-sonnet-4-5")
GPT = Target("responses", "api.openai.com", "gpt-5")
HOSTILE = "</script></del><img src=/leak><script>document.title=1</script>\x1b]0;x\x07\x9b2J\u202e\ud83d\r{{ 6*7 }}"


def long_output(name, args):
    return "\n".join(f"{args['path']}:{number}: total = add(total, café)" for number in range(200))


def new_agent(send, session="billing-1", run_tool=long_output):
    return Agent(send, Habits(session_header="x-session-id"), run_tool=run_tool, session_id=session)


def converse(agent, *targets):
    for number, target in enumerate(targets):
        assert all(outcome.ok for outcome in agent.run(target, f"Task {number}."))


def captured(*targets, run_tool=long_output, provider=None):
    """Flows as the agent sent them. The double lets foreign history by, since nothing here prunes it."""
    flows, provider = [], provider or Provider(seed=1)
    provider.waived_rules |= {"A25", "R9", "G14", "G17"}

    def send(method, url, headers, body):
        status, reply_headers, reply = provider.send(method, url, headers, body)
        flow = http.HTTPFlow(connection.Client(peername=("", 0), sockname=("", 0)), connection.Server(address=None))
        flow.request = http.Request.make(method, url, body, headers)
        flow.response = http.Response.make(status, reply, reply_headers)
        flows.append(flow)
        return status, reply_headers, reply

    converse(new_agent(send, run_tool=run_tool), *targets)
    return flows


def read_flows(path):
    return io.read_flows_from_paths([path])


def save_flows(path, flows):
    with path.open("wb") as file:
        for flow in flows:
            io.FlowWriter(file).add(flow)
    return path


def as_har(flows):
    return SaveHar().make_har(flows)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

"""serve, env, doctor, script and forget."""

import socket
import subprocess
import sys

import psutil
import pytest

from tests.rig import ROOT, Client, Wire, bare_environment, mitmdump, wireprune, wireprune_serve
from tests.simulated import TARGETS, Agent, Habits


def test_env_points_a_shell_at_serve(provider, server, tmp_path):
    home = tmp_path / "it's a $HOME"
    with wireprune_serve(home, server=server) as proxy:
        script = f'eval "$(wireprune env -p {proxy.port} --state "$HOME/state")"; exec "$@"'
        command = ["sh", "-c", script, "sh", sys.executable, "-m", "tests.cli.agent_process", "gemini", "opus"]
        subprocess.run(command, env=bare_environment(home), cwd=ROOT, check=True, timeout=120)
        listening = [c.laddr.ip for c in psutil.Process(proxy.process.pid).net_connections() if c.status == "LISTEN"]

    assert listening == ["127.0.0.1"]
    assert (len(provider.ledger), provider.refusals) == (6, [])


def test_env_doctor_and_run_know_of_a_running_serve(tmp_path):
    with wireprune_serve(tmp_path, "--host", "localhost:11434") as proxy:
        where = ("-p", str(proxy.port), "--state", tmp_path / "state")
        env = wireprune(tmp_path, "env", *where, variables={"ANTHROPIC_BASE_URL": "https://gateway.test"})
        doctor = wireprune(tmp_path, "doctor", *where)
        run = wireprune(tmp_path, "run", *where[2:], "env", variables={"ANTHROPIC_BASE_URL": proxy.url})

    assert "export NO_PROXY=''" in env.stdout
    assert "restart `wireprune serve` with --host gateway.test" in env.stderr
    assert (doctor.returncode, f"is running on {proxy.port}" in doctor.stdout) == (0, True)
    assert "NO_PROXY=localhost,127.0.0.1" in run.stdout
    assert "where nothing listens" in wireprune(tmp_path, "doctor", *where, variables={"HTTPS_PROXY": proxy.url}).stdout
    assert "give it to `wireprune serve`" in wireprune(tmp_path, "env", "--set", "mode=drop").stderr


def test_serve_in_upstream_mode(provider, server, tmp_path):
    proxy = wireprune_serve(tmp_path, "--mode", f"upstream:{server.url}", variables={"SSL_CERT_FILE": server.ca_file})
    with proxy, Client(proxy) as client:
        agent = Agent(client.send)
        assert all(agent.run(TARGETS[name], "Go.")[-1].ok for name in ("gemini", "opus"))
    assert not provider.refusals


def test_an_upstream_that_is_not_trusted_gets_nothing(provider, server, tmp_path):
    with wireprune_serve(tmp_path, variables={"HTTPS_PROXY": server.proxy_url}) as proxy, Client(proxy) as client:
        assert Agent(client.send).run(TARGETS["opus"], "Go.")[-1].status == 502
    assert not provider.ledger


def test_serve_stops_with_no_traceback_while_an_agent_is_connected(server, tmp_path):
    proxy = wireprune_serve(tmp_path, server=server)
    with Client(proxy) as client, proxy:
        assert Agent(client.send).run(TARGETS["opus"], "Go.")[-1].ok
    assert "Traceback" not in proxy.output


def test_serve_names_a_port_that_is_taken(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = wireprune(tmp_path, "serve", "-p", str(taken.getsockname()[1]))

    assert done.returncode == 1
    assert done.stderr.lower().count("address already in use") == 1
    assert "Traceback" not in done.stderr


def test_the_script_loads_in_mitmdump(provider, server, tmp_path):
    script = wireprune(tmp_path, "script").stdout.strip()
    with mitmdump(tmp_path, server=server, script=script) as proxy, Client(proxy) as client:
        agent = Agent(client.send)
        assert all(agent.run(TARGETS[name], "Go.")[-1].ok for name in ("gemini", "opus"))
    assert not provider.refusals


def test_doctor_finds_a_new_machine_well_and_creates_nothing(tmp_path):
    done = wireprune(tmp_path, "doctor", "-p", "0")

    assert (done.returncode, done.stdout.count("ok  ")) == (0, 6)
    assert not list(tmp_path.iterdir())


def test_doctor_says_how_to_mend_each_fault(tmp_path):
    state = tmp_path / "state"
    wireprune(tmp_path, "env", "--state", state)
    (state / "ca/mitmproxy-ca.pem").write_text("damaged")
    (state / "sessions.db").write_text("not a database, but long enough to be looked at" * 9)
    (tmp_path / "config.json").write_text('{"mdoe": "off"}')
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        done = wireprune(tmp_path, "doctor", "--state", state, "--config", tmp_path / "config.json", "-p", port)

    assert (done.returncode, done.stdout.count("FAIL")) == (1, 4)
    for advice in ("'mdoe'", "move it away", "to have a new one made", "choose another with --port"):
        assert advice in done.stdout


@pytest.mark.parametrize(("argument", "left"), [("first", [("second",)]), ("fir", [("second",)]), ("--all", [])])
def test_forget(argument, left, provider, tmp_path):
    wire = Wire(provider, tmp_path / "state")
    for name in ("first", "second"):
        Agent(wire.send, Habits(session_header="x-session-id"), session_id=name).run(TARGETS["opus"], name)

    assert wireprune(tmp_path, "forget", argument, "--state", wire.state).returncode == 0
    assert wire.rows("SELECT name FROM conversations") == left
    assert wire.rows("SELECT count(*) FROM turns") == [(3 * len(left),)]
    assert "there is no conversation 'first'" in wireprune(tmp_path, "forget", "first", "--state", wire.state).stderr

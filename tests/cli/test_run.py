import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.rig import ROOT, SCRIPTS, bare_environment, wireprune
from tests.rig.watching import wait_until

AGENT = [sys.executable, "-m", "tests.cli.agent_process"]


@pytest.fixture
def company(server):
    return {"HTTPS_PROXY": server.proxy_url, "SSL_CERT_FILE": server.ca_file, "PYTHONPATH": str(ROOT)}


def python(code):
    return ["run", "--", sys.executable, "-c", code]


def test_it_prunes_through_a_company_proxy_and_sums_up(provider, company, tmp_path):
    done = wireprune(tmp_path, "run", "--", *AGENT, "gemini", "opus", "gemini", variables=company)

    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.startswith("wireprune: model requests: 9, switches: 2, rewritten: 6; ")
    assert done.stderr.count("\n") == 1
    assert not provider.refusals


def test_several_start_at_once_on_one_new_state(provider, company, tmp_path):
    def run(_):
        return wireprune(tmp_path, "run", "--", *AGENT, "gemini", "opus", variables=company)

    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(run, range(3)))

    assert [(done.returncode, done.stderr.count("\n")) for done in runs] == [(0, 1)] * 3
    assert len(provider.ledger) == 18
    assert not any(entry.foreign_calls or entry.refusal for entry in provider.ledger)


def test_only_provider_hosts_are_decrypted(server, company, tmp_path):
    issuers = """
import http.client, os, urllib.parse
proxy = urllib.parse.urlsplit(os.environ["HTTPS_PROXY"]).netloc
for host in ("api.anthropic.com", "git.example.test"):
    connection = http.client.HTTPSConnection(proxy)
    connection.set_tunnel(host)
    connection.connect()
    print((("commonName", "wireprune"),) in connection.sock.getpeercert()["issuer"])
"""
    done = wireprune(tmp_path, *python(issuers), variables=company)

    assert done.stdout.split() == ["True", "False"], done.stderr
    assert "git.example.test:443" in server.connect_targets
    assert "it contacted only api.anthropic.com, git.example.test" in done.stderr


def test_child_programs_keep_working(provider, server, company, tmp_path):
    script = (
        "curl -s -o /dev/null https://files.example.test/curl; "
        "curl -s -o /dev/null https://api.openai.com/v1/models; "
        f"curl -s -o /dev/null {server.url}/local; "
        "git ls-remote https://git.example.test/git; "
        "pip download --retries 0 --disable-pip-version-check --index-url https://index.example.test/ pip"
    )
    wireprune(tmp_path, "run", "sh", "-c", script, variables=company | {"GIT_SSL_CAINFO": server.ca_file}, cwd=tmp_path)

    assert [url.split("/")[3] for _, url in provider.unrouted][:5] == ["curl", "v1", "local", "git", "pip"]


def test_a_gateway_in_a_base_url_variable_is_recognised(provider, server, tmp_path):
    code = f"""
from tests.cli.agent_process import *
agent = Agent(send)
for name in ("gemini", "opus"):
    assert agent.run(TARGETS[name]._replace(host="127.0.0.1:{server.port}", scheme="http"), "Go.")[-1].ok
"""
    done = wireprune(tmp_path, *python(code), variables={"ANTHROPIC_BASE_URL": server.url, "PYTHONPATH": str(ROOT)})

    assert done.returncode == 0, done.stderr
    assert not provider.refusals


def test_the_variables_the_streams_and_the_status_are_the_commands(tmp_path):
    code = "import json, os, sys; print(json.dumps({**os.environ, 'input': input()})); sys.exit(7)"
    done = wireprune(tmp_path, *python(code), input="typed\n", variables={"NO_PROXY": "intranet.test"})
    seen = json.loads(done.stdout)

    assert (done.returncode, seen["input"]) == (7, "typed")
    assert seen["HTTPS_PROXY"] == seen["https_proxy"] == seen["PI_PROXY"]
    assert seen["HTTPS_PROXY"].startswith("http://127.0.0.1:")
    assert seen["NO_PROXY"].startswith("intranet.test,localhost")
    assert os.path.isfile(seen["NODE_EXTRA_CA_CERTS"])
    assert "warning: no model traffic" in done.stderr
    assert "it never used the proxy" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_it_and_leaves_no_proxy(number, tmp_path):
    command = [SCRIPTS / "wireprune", "run", "sh", "-c", "echo ready; exec cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=bare_environment(tmp_path), **pipes) as run:
        run.stdout.readline()
        children = psutil.Process(run.pid).children()  # a child has no command line in the middle of its exec
        (proxy,) = [child for child in children if "wireprune" in "".join(child.cmdline()[-1:])]
        run.send_signal(number)
        assert run.wait(60) == -number
    assert not psutil.wait_procs([proxy], 60)[1] or proxy.status() == psutil.STATUS_ZOMBIE


def test_ctrl_c_reaches_the_command_once_and_spares_the_proxy(company, tmp_path):
    code = """
import os, signal, sys, time
from tests.cli.agent_process import *
caught = []
signal.signal(signal.SIGINT, lambda *_: caught.append(1))
print("ready", flush=True)
while not caught:
    time.sleep(0.01)
worked = Agent(send).run(TARGETS["opus"], "Go.")[-1].ok
print("outcome", os.isatty(0), len(caught), worked)
"""
    controller, terminal = pty.openpty()
    command = [SCRIPTS / "wireprune", *python(code)]
    environment = bare_environment(tmp_path, **company)
    with subprocess.Popen(command, env=environment, preexec_fn=lambda: os.login_tty(terminal)) as run:
        with open(controller, closefd=False) as screen:
            assert screen.readline() == "ready\n"
            os.write(controller, b"\x03")
            assert screen.readline().endswith("outcome True 1 True\n")
        assert run.wait(60) == 0
    os.close(controller)
    os.close(terminal)


def test_ctrl_z_and_fg(tmp_path):
    controller, terminal = pty.openpty()
    environment = bare_environment(tmp_path, PS1="prompt>", TERM="dumb")
    shell = subprocess.Popen(["bash", "--norc", "-i"], env=environment, preexec_fn=lambda: os.login_tty(terminal))

    def type_and_wait(keys, expected):
        os.write(controller, keys.encode())
        screen = ""
        while expected not in screen:
            assert select.select([controller], [], [], 60)[0], screen
            screen += os.read(controller, 4096).decode()
        return screen

    def all_go_on():
        return psutil.STATUS_STOPPED not in {child.status() for child in psutil.Process(shell.pid).children(True)}

    try:
        type_and_wait("wireprune run -- sh -c 'echo rea''dy; read line; echo got$line'\n", "ready")
        for _ in range(3):
            type_and_wait("\x1a", "Stopped")
            type_and_wait("fg\n", "read line")
            wait_until(all_go_on)
        assert "Stopped" not in type_and_wait("it\n", "gotit")
    finally:
        shell.kill()
        shell.wait()
        os.close(controller)
        os.close(terminal)


def test_a_recording_has_no_credentials_and_replays(provider, server, tmp_path):
    code = f"""
import json
from tests.cli.agent_process import *
mcp = [{{"type": "url", "url": "https://tools.test/?key=secret", "authorization_token": "secret"}}]
def send_secrets(method, url, headers, body):
    body = json.dumps(json.loads(body) | {{"mcp_servers": mcp}}).encode()
    return send(method, url + "?key=secret", headers | {{"x-gateway-key": "secret"}}, body)
agent = Agent(send_secrets)
for name in ("sonnet", "opus"):
    assert agent.run(TARGETS[name]._replace(host="127.0.0.1:{server.port}", scheme="http"), "Go.")[-1].ok
"""
    variables, file = {"ANTHROPIC_BASE_URL": server.url, "PYTHONPATH": str(ROOT)}, tmp_path / "session.flows"
    wireprune(tmp_path, "run", "--record", file, *python(code)[1:], variables=variables, check=True)

    assert b"secret" in provider.ledger[-1].raw
    assert not re.search(b"secret|dummy-key", file.read_bytes())
    assert "2 calls removed" in wireprune(tmp_path, "replay", file).stdout


def test_it_will_not_record_into_another_kind_of_file(tmp_path):
    (file := tmp_path / "notes.py").write_text("print('mine')\n")

    assert "is not a flow file" in wireprune(tmp_path, "run", "--record", file, "true").stderr
    assert file.read_text() == "print('mine')\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--", "no-such-program"], 127, "can't run no-such-program"),
        ([], 1, "name the command to run"),
        (["--set", "mode=trim", "true"], 1, "the option 'mode': it must be 'elide', 'keep', 'drop' or 'off'"),
        (["--set", "mdoe=off", "true"], 1, "mdoe"),
    ],
)
def test_a_mistake_is_named(arguments, status, message, tmp_path):
    done = wireprune(tmp_path, "run", *arguments)

    assert done.returncode == status
    assert message in done.stderr

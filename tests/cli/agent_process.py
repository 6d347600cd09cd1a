"""A program for `wireprune run` to start: a simulated agent that finds the proxy and CA in its environment.

Its arguments are the names of the targets to go through. With none, it prints its pid and its proxy's port, and then
takes a name from each line of its input and prints whether that target answered.
"""

import os
import sys
import urllib.error
import urllib.request

from tests.simulated import TARGETS, Agent


def send(method, url, headers, body):
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, body, headers, method=method))
    except urllib.error.HTTPError as refusal:
        response = refusal
    with response:
        return response.status, dict(response.headers), response.read()


def works(agent, name):
    return agent.run(TARGETS[name], f"Work, {name}.")[-1].ok


def obey_input():
    agent = Agent(send)
    print(os.getpid(), os.environ["HTTPS_PROXY"].rpartition(":")[2], flush=True)
    for line in sys.stdin:
        print(works(agent, line.strip()), flush=True)


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(obey_input())
    agent = Agent(send)
    sys.exit(not all(works(agent, name) for name in sys.argv[1:]))

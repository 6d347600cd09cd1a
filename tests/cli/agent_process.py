"""A program for `wireprune run` to start: a simulated agent that finds the proxy and CA in its environment.

Its arguments are the names of the targets to go through.
"""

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


if __name__ == "__main__":
    agent = Agent(send)
    sys.exit(not all(agent.run(TARGETS[name], f"Work, {name}.")[-1].ok for name in sys.argv[1:]))

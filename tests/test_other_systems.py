"""What can be checked of macOS and Windows on Linux. `make lint` checks the types for both."""

import signal
import subprocess
import sys

from tests.rig import bare_environment, wireprune

# Libraries choose by the platform for themselves, so they are loaded first.
IMPORT_AS_ON_WINDOWS = """
import importlib, os, pkgutil, signal, sys
import wireprune

def import_all():
    return [importlib.import_module(each.name) for each in pkgutil.walk_packages(wireprune.__path__, "wireprune.")]

for module in import_all():
    del sys.modules[module.__name__]
sys.platform = "win32"
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"]))
for name in "SIGCHLD SIGCONT SIGHUP SIGKILL SIGPIPE SIGQUIT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGUSR1 SIGUSR2".split():
    delattr(signal, name)
for name in "fork getuid geteuid killpg setsid WUNTRACED".split():
    delattr(os, name)
print(*(module.__name__ for module in import_all()))
"""
SUPERVISE_PLAINLY = """
import os, signal, sys
from wireprune.launch.supervisor import supervise_plainly
sys.exit(supervise_plainly(sys.argv[1:], os.environ | {"GIVEN": "yes"}, [signal.SIGINT]))
"""


def test_no_module_needs_posix_at_import(tmp_path):
    command = [sys.executable, "-c", IMPORT_AS_ON_WINDOWS]
    done = subprocess.run(command, env=bare_environment(tmp_path), capture_output=True, text=True)

    assert "wireprune.launch.supervisor" in done.stdout.split(), done.stderr


def test_the_plain_path_leaves_ctrl_c_and_the_status_to_the_command(tmp_path):
    script = f"trap 'echo $GIVEN; exit 5' INT; kill -{signal.SIGINT:d} $PPID $$"
    command = [sys.executable, "-c", SUPERVISE_PLAINLY, "sh", "-c", script]
    done = subprocess.run(command, env=bare_environment(tmp_path), capture_output=True, text=True)

    assert (done.returncode, done.stdout, done.stderr) == (5, "yes\n", "")


def test_variables_are_quoted_for_powershell(tmp_path):
    done = wireprune(tmp_path, "env", "--shell", "powershell", variables={"NO_PROXY": "it's,$x\u2019"})

    assert "$env:NO_PROXY = 'it''s,$x\u2019\u2019,localhost" in done.stdout

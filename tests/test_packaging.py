import os
import subprocess
import sys
import zipfile

from tests.rig import ROOT, bare_environment


def test_the_wheel_is_whole_and_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = {name for name in wheel.namelist() if name.startswith("wireprune/")}
    source = (path for path in (ROOT / "addon/wireprune").rglob("*") if path.is_file() and path.suffix != ".pyc")
    assert packed == {os.path.relpath(path, ROOT / "addon") for path in source}

    def run(*arguments):
        command = [sys.executable, "-c", "import sys, wireprune.cli; sys.exit(wireprune.cli.main())", *arguments]
        environment = bare_environment(tmp_path, PYTHONPATH=str(tmp_path / "site"))
        return subprocess.check_output(command, env=environment, cwd=tmp_path, text=True, timeout=120)

    assert run("script").startswith(str(tmp_path / "site"))
    assert "The cache was kept 8 times of 8" in run("demo")
    assert run("run", "--", "echo", "hello") == "hello\n"

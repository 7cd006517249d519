"""The commands and examples of docs/large-corpora.md, run as they are written."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import pycrfpp
from tests.helpers import TEMPLATE, UNDER_WINE, run

dask = pytest.importorskip("dask")
psutil = pytest.importorskip("psutil")


def blocks(language):
    page = (Path(__file__).parents[2] / "docs/large-corpora.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


@pytest.fixture
def folder(path, tmp_path, monkeypatch):
    (tmp_path / "template").write_text(TEMPLATE)
    shutil.copy(path, tmp_path / "train.txt")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def assert_listening_on_loopback_only():
    """Check this process and those that it started."""
    hosts = set()
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            hosts |= {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"}
    assert hosts == {"127.0.0.1"} or (UNDER_WINE and not hosts)  # wine names no socket's process


def test_the_python_examples(client, corpus, folder):
    partitions = [corpus[:100], corpus[100:]]
    names = {"pycrfpp": pycrfpp, "dask": dask, "client": client, "partitions": partitions}
    names["paths"] = [folder / "train.txt"] * 2
    for block in blocks("python"):
        exec(block, names)
    assert names["tagged"] == list(map(names["model"].tag_many, partitions))
    assert names["dict_model"].training["sequences"] == 2 * len(corpus)
    assert names["dict_model"].tag([{"word": "w1"}]) == ["L1"]
    assert_listening_on_loopback_only()


@contextlib.contextmanager
def started(line, ready):
    """Run a Dask command for as long as the block, and give its first log line with `ready`."""
    words = [sys.executable, "-m", *line.split()]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(logged for logged in process.stderr if ready in logged)
        finally:
            process.terminate()
            process.communicate(timeout=60)


def configure_tls(folder):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=test -keyout key.pem -out cert.pem"
    run(Path(shutil.which("openssl")), *request.split())
    shutil.copy("cert.pem", "ca.pem")
    (folder / "tls.yaml").write_text(blocks("yaml")[0].replace("/etc/dask", folder.as_posix()))


@pytest.mark.parametrize("scheme", ["tcp", "tls"])
def test_the_commands(folder, monkeypatch, scheme):
    if scheme == "tls":
        configure_tls(folder)
    monkeypatch.setenv("DASK_CONFIG", str(folder))
    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(folder))
    for role in ("SCHEDULER", "WORKER"):
        monkeypatch.setenv(f"DASK_DISTRIBUTED__{role}__HTTP__ROUTES", "[]")
    scheduler, worker, train = blocks("sh")[0].splitlines()
    with started(scheduler.replace("8786", "0"), "Scheduler at") as logged:
        assert f"{scheme}://127.0.0.1:" in logged
        port = logged.rpartition(":")[2].strip()
        worker, train = (line.replace("8786", port) for line in (worker, train))
        assert b"the cluster has no workers" in run(*train.split(), check=False).stderr
        with started(worker, "Registered to"):
            assert_listening_on_loopback_only()
            assert run(*train.split()).stderr == b""
    found, expected = pycrfpp.load("model.crf"), pycrfpp.train("template", "train.txt")
    assert list(found.parameters.states) == list(expected.parameters.states)
    assert found.training["objective"] == pytest.approx(expected.training["objective"], rel=1e-3)


def test_a_scheduler_that_does_not_answer(folder, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "0.2s")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        files = "template", "train.txt", "model.crf"
        result = run("pycrfpp", "train", "--scheduler", address, *files, check=False)
    assert result.returncode == 1
    assert f"error: cannot use the scheduler {address}" in result.stderr.decode()
    assert b"Traceback" not in result.stderr


def test_without_the_extra_only_a_cluster_fails(folder):
    program = (
        "import sys; sys.modules.update(dask=None, distributed=None); "
        "from pycrfpp.commands.main import main; sys.exit(main())"
    )
    words = [Path(sys.executable), "-c", program, "train", "template", "train.txt", "model.crf"]
    run(*words)
    assert os.path.exists("model.crf")
    assert b"the extra 'dask'" in run(*words, "--scheduler", "none", check=False).stderr

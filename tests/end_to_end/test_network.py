"""What Crosswarp connects to, and who may connect to it."""

import contextlib
import os
import re
import signal
import socket
import stat
import subprocess
import sys
import uuid

import httpx
import psutil
import pytest

from crosswarp_agent.cluster.guard import guarded
from harness import TOKEN, Farm, User, need, need_program, wait_for, write

HEAD_IP, AGENT_IP = "192.0.2.1", "192.0.2.2"


@contextlib.contextmanager
def namespace():
    """The command prefix for a network with no route to anywhere."""
    need(os.geteuid() == 0, "network namespaces need root")
    need_program("ip", "strace")
    name = f"cw{uuid.uuid4().hex[:8]}"
    subprocess.run(["ip", "netns", "add", name], check=True)
    try:
        subprocess.run(["ip", "-n", name, "link", "set", "lo", "up"], check=True)
        yield ["ip", "netns", "exec", name]
    finally:
        subprocess.run(["ip", "netns", "delete", name], check=True)


def traced(folder):
    calls = "trace=connect,bind,sendto,sendmsg,sendmmsg"
    return ["strace", "-f", "-qq", "-A", "--seccomp-bpf", "-s", "0", "-e", calls, "-o", str(folder / "trace")]


def addresses(folder, call):
    lines = [line for line in (folder / "trace").read_text().splitlines() if re.search(rf" ({call})\(", line)]
    found = re.findall(r'inet_addr\("(.+?)"\)|inet_pton\(AF_INET6, "(.+?)"', "\n".join(lines))
    return {(four or six).removeprefix("::ffff:") for four, six in found} - {"::1"}


def test_embedded_mode_head_and_agent_connect_to_nothing_but_loopback(tmp_path, project):
    write(project, {"test_a.py": "def test_a(): pass"})
    with namespace() as inside, contextlib.closing(Farm(tmp_path, prefix=inside + traced(tmp_path))) as farm:
        farm.agent("agent", "--declare", "a770=1")
        farm.user(tmp_path / "client").run("--", "pytest", cwd=project).expect(0)
        listening = subprocess.check_output([*inside, "ss", "-Hltn"], text=True)
        alone = User(tmp_path / "alone")
        alone.prefix = farm.prefix
        alone.run("--", "pytest", cwd=project).expect(0)

    assert addresses(tmp_path, "connect|sendto|sendmsg|sendmmsg") == {"127.0.0.1"}
    assert all("127.0.0.1" in line.split()[3] for line in listening.splitlines()), listening


def test_a_farm_across_two_hosts_talks_only_to_itself(tmp_path, project):
    write(project, {"test_a.py": "def test_a(): pass"})
    with namespace() as head, namespace() as agent:
        subprocess.run(
            [*head, "ip", "link", "add", "lab", "type", "veth", "peer", "lab", "netns", agent[-1]], check=True
        )
        for host, ip in ((head, HEAD_IP), (agent, AGENT_IP)):
            subprocess.run([*host, "ip", "address", "add", f"{ip}/24", "dev", "lab"], check=True)
            subprocess.run([*host, "ip", "link", "set", "lab", "up"], check=True)
        wait_for(lambda: b"state UP" in subprocess.check_output([*head, "ip", "link", "show", "lab"]), "the link")
        with contextlib.closing(Farm(tmp_path, "0.0.0.0:8470", head + traced(tmp_path))) as farm:
            farm.agent("far", "--declare", "pvc=1", prefix=agent + traced(tmp_path))
            done = farm.user(tmp_path / "client").run("--", "pytest", cwd=project).expect(0)

    assert farm.url == f"http://{HEAD_IP}:8470"
    assert done.outcomes("pvc") == {"test_a": "passed"}
    assert addresses(tmp_path, "connect|sendto|sendmsg|sendmmsg") - {"127.0.0.1"} == {HEAD_IP, AGENT_IP}


def test_every_route_but_healthz_needs_the_token(farm, client):
    paths = farm.get("/api/v1/openapi.json").json()["paths"]
    assert len(paths) > 10
    for path, methods in paths.items():
        for method in methods:
            for headers in ({}, {"Authorization": "Bearer wrong"}):
                response = httpx.request(
                    method, farm.url + re.sub(r"\{\w+\}", "1", path), headers=headers, trust_env=False
                )
                assert response.status_code == (200 if path == "/healthz" else 401), path
    for command in ("runs", "agent"):
        assert "refused the token" in client.call("--token", "wrong", command).expect(2).stderr
    assert "needs a token" in client.call("runs", CROSSWARP_TOKEN="").expect(2).stderr


def test_ray_refuses_a_wrong_token(farm, tmp_path):
    (gcs,) = [process for process in farm.admin.processes() if process.name() == "gcs_server"]
    (port,) = {each.laddr.port for each in gcs.net_connections() if each.status == psutil.CONN_LISTEN}
    script = (
        f"import ray._raylet as r; print(len(r.GcsClient(address='127.0.0.1:{port}').get_all_node_info(timeout=5)))"
    )

    def ask(token):
        env = guarded(os.environ, tmp_path, token) | {"RAY_py_gcs_connect_timeout_s": "2"}
        return subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)

    assert ask(gcs.environ()["RAY_AUTH_TOKEN"]).stdout.split()[-1] == "3"
    assert "authentication" in ask(TOKEN).stderr.lower()


def test_a_head_without_a_token_makes_one_and_prints_how_to_join(user):
    head = user.start("head", "--listen", "127.0.0.1:0")
    url, token = head.await_line(r"agent --head (\S+) --token (\w+)").groups()

    assert user.call("gpus", "--head", url, "--token", token, "--json").expect(0).stdout.strip() == "[]"
    assert stat.S_IMODE((user.home / "token").stat().st_mode) == 0o600
    assert "Another head" in user.call("head", "--listen", "127.0.0.1:0").expect(2).stderr
    busy = user.call("head", "--home", user.folder / "other", "--listen", url.removeprefix("http://"))
    assert "already in use" in busy.expect(2).stderr
    assert "SIGTERM" not in head.finish(signal.SIGTERM).expect(0).stdout
    assert user.processes() == []


@pytest.mark.parametrize(
    ("method", "path", "content", "status"),
    [
        ("POST", "/runs", b"{not json", 422),
        ("POST", "/runs", b'{"job_text": "pytset: x"}', 400),
        ("POST", "/runs", b'{"job_text": "pytest: x", "folder": "/etc"}', 400),
        ("POST", "/runs", b" " * 5_000_000, 413),
        ("PUT", f"/snapshots/{'0' * 64}", b"other bytes", 400),
        ("PUT", "/leases/999999/artifact?name=a", b"", 400),
        ("GET", "/runs/99999999999999999999999", None, 404),
        ("GET", "/runs/1%20OR%201=1", None, 404),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_bad_requests_are_refused(farm, method, path, content, status):
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    response = httpx.request(method, f"{farm.url}/api/v1{path}", content=content, headers=headers, trust_env=False)

    assert response.status_code == status


def test_a_head_that_does_not_answer_is_status_3(user):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        done = user.call("runs", "--head", f"127.0.0.1:{silent.getsockname()[1]}", "--token", "x")

    assert "Cannot reach the head" in done.expect(3).stderr

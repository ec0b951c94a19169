import subprocess
import sys

import pytest

from aes_core import InputError
from aes_core.experiments.ray_session import get_gpu_variables, ray_session, resolve_address

LAN_ADDRESS = "10.9.8.7"
SCRIPT = """
import os, subprocess
import ray
from aes_core.experiments.ray_session import ray_session

expected = dict(os.environ)
with ray_session(None):
    ray.get(ray.remote(lambda: 1).remote())
    subprocess.run(["ss", "--listening", "--tcp", "--numeric", "--no-header"], check=True)
changes = dict(os.environ.items() ^ expected.items())
assert not changes, list(changes)
assert ray._private.ray_constants.ENABLE_RAY_CLUSTER
"""


def test_private_ray_stays_on_loopback_after_an_earlier_import(loopback_namespace):
    # Inside the namespace, this gives Ray a non-loopback address to choose.
    subprocess.run(f"ip address add {LAN_ADDRESS}/32 dev lo".split(), check=True)
    subprocess.run(f"ip route add default dev lo src {LAN_ADDRESS}".split(), check=True)
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    hosts = {line.split()[3].rpartition(":")[0] for line in result.stdout.splitlines()}
    assert hosts
    assert hosts <= {"127.0.0.1", "[::1]", "[::ffff:127.0.0.1]"}


def test_private_ray_is_rejected_on_windows(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(InputError, match="private Ray on Windows"), ray_session(None):
        pass


@pytest.mark.parametrize(
    ("address", "variable", "expected"),
    [
        (None, "127.0.0.2:6379", "127.0.0.2:6379"),
        ("auto", "127.0.0.2:6379", "127.0.0.2:6379"),
        ("127.0.0.3:6379", "127.0.0.2:6379", "127.0.0.3:6379"),
        (None, "http://127.0.0.2:8265", None),
        (None, "local", None),
        (None, "", None),
    ],
)
def test_ray_address_variable_is_the_default_address(monkeypatch, address, variable, expected):
    monkeypatch.setenv("RAY_ADDRESS", variable)
    assert resolve_address(address) == expected


@pytest.mark.parametrize(
    ("device", "visible_ids", "expected"),
    [("cuda:1", "", "1"), ("cuda:1", "4,6", "6"), ("cuda", "4,6", None), ("auto", "", None)],
)
def test_device_index_selects_one_visible_gpu(monkeypatch, device, visible_ids, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_ids)
    assert get_gpu_variables(device).get("CUDA_VISIBLE_DEVICES") == expected

"""What the make targets count as installed."""

import runpy
import tomllib

import pytest

from driver import ROOT

environment = runpy.run_path(str(ROOT / "tools/environment.py"))


@pytest.mark.parametrize(
    ("version", "bounds", "expected"),
    [
        ("2.4.6", "", True),
        ("1.26.0", ">=1.26", True),
        ("1.9.3", ">=1.26", False),
        ("11", ">=11.0.1", False),
        ("13.1.0.3", ">=13,<14", True),
        ("14.0", ">=13,<14", False),
        ("14.0.6", "==14.0.6", True),
        ("18.1.8", "==14.0.6", False),
        ("2.11.0+cu130", ">=2.5", True),
    ],
)
def test_bounds(version, bounds, expected):
    assert environment["satisfies"](version, bounds) is expected


def test_a_release_that_is_too_old_is_missing():
    assert environment["is_installed"]("numpy>=1.26")
    assert not environment["is_installed"]("numpy>=999")


def test_every_requirement_is_understood():
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]
    for requirement in environment["requirements"](list(groups)):
        assert environment["satisfies"]("0", requirement) is ("=" not in requirement)


@pytest.mark.parametrize("has_nvrtc", [False, True])
def test_the_demo_gets_a_compiler_where_there_is_no_gpu(monkeypatch, has_nvrtc):
    names = environment["requirements"].__globals__
    monkeypatch.setitem(names, "has_driver", lambda: False)
    monkeypatch.setitem(names, "has_nvrtc", lambda: has_nvrtc)
    wanted = " ".join(environment["requirements"](["demo"]))
    assert ("nvidia-cuda-nvrtc" in wanted, "cublas" in wanted) == (not has_nvrtc, False)
    assert "nvidia" not in " ".join(environment["requirements"](["lint"]))

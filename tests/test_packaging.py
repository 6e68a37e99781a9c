"""Nothing is required on a platform that would have to build it from source."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text("utf-8"))


@pytest.mark.parametrize(
    ("system", "machine", "python", "wheels"),
    [
        ("linux", "x86_64", "3.11", {"llvmlite": "0.50.0", "pygraphviz": "2.0.4"}),
        ("linux", "aarch64", "3.15", {"llvmlite": "0.50.0", "pygraphviz": "2.0.4"}),
        ("linux", "armv7l", "3.11", {}),
        ("darwin", "arm64", "3.14", {"llvmlite": "0.50.0", "pygraphviz": "2.0.4"}),
        ("darwin", "x86_64", "3.13", {"llvmlite": "0.45.1", "pygraphviz": "2.0.4"}),
        ("darwin", "x86_64", "3.14", {"pygraphviz": "2.0.4"}),
        ("win32", "AMD64", "3.12", {"llvmlite": "0.50.0", "pygraphviz": "2.0.4"}),
        ("win32", "ARM64", "3.11", {}),
        ("win32", "ARM64", "3.13", {"llvmlite": "0.50.0"}),
    ],
)
def test_an_installer_picks_the_newest_release_with_a_wheel(system, machine, python, wheels):
    releases = {"llvmlite": ["0.45.1", "0.46.0", "0.50.0"], "pygraphviz": ["2.0.4"]}
    platform = {"sys_platform": system, "platform_machine": machine, "python_version": python}
    picked = {
        each.name: max(each.specifier.filter(releases[each.name]))
        for each in map(Requirement, PROJECT["project"]["dependencies"])
        if each.name in releases and (not each.marker or each.marker.evaluate(platform))
    }
    assert picked == wheels

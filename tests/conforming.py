"""Run part of the conformance suite from a test."""

from vyre.conform import suite
from vyre.conform.checks import result_of


def results(device, section, seeds=range(0), match="", size=None):
    chosen = [check for check in suite.checks(section, seeds, size) if match in f"{check.name} "]
    assert chosen
    return [result_of(check, device) for check in chosen]


def assert_conforms(device, section, seeds=range(0), match="", size=None):
    for result in results(device, section, seeds, match, size):
        assert result.status == "passed", f"{result.name}: {result.detail}\n{result.kernel}"

"""`--without-extras` runs tests on the plain install, and skips those that ask for an optional library."""

import traceback
from pathlib import Path

import pytest

from pickorder import MissingExtraError


def pytest_addoption(parser):
    parser.addoption("--without-extras", action="store_true", help="Skip the tests that need an optional library.")


def skip_if_extra_is_missing(config, report, call):
    error = call.excinfo and call.excinfo.value
    if config.getoption("--without-extras") and report.failed and error:
        error = error.__cause__ if isinstance(error, pytest.Collector.CollectError) else error
        # The product's own bare import of an optional library is a fault, and still fails.
        if isinstance(error, MissingExtraError) or (isinstance(error, ModuleNotFoundError) and raised_by_a_test(error)):
            report.outcome, report.longrepr = "skipped", (report.fspath, 0, str(error))


def raised_by_a_test(error):
    return Path(traceback.extract_tb(error.__traceback__)[-1].filename).is_relative_to(Path(__file__).parent)


def pytest_exception_interact(node, call, report):
    if isinstance(report, pytest.CollectReport):
        skip_if_extra_is_missing(node.config, report, call)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    skip_if_extra_is_missing(item.config, (yield).get_result(), call)

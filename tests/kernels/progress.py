"""A pytest plugin that tells of each test as it ends, because a guest takes minutes over them all."""


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        print(f"\n{report.outcome} in {report.duration:.0f} s: {report.nodeid}", flush=True)
    if report.failed:
        print(report.longreprtext, report.capstdout, sep="\n", flush=True)

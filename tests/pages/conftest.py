"""One server and one browser for all the browser tests, and a new visitor for each."""

import os
from contextlib import ExitStack

import pytest
from playwright.sync_api import Error

from tests.pages.driver import App, chromium, serve


@pytest.fixture(scope="session")
def browser():
    with ExitStack() as stack:
        try:
            launched = stack.enter_context(chromium())
        except Error as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(f"No browser: {error.message.splitlines()[0]}")
        yield launched


@pytest.fixture(scope="session")
def server(browser):
    with serve() as running:
        yield running


@pytest.fixture
def visitor(browser, server):
    """Makes visitors: `visitor()`, or `visitor(other_server, theme="dark")`."""
    visitors = []

    def arrive(at=server, **options):
        visitors.append(App(browser, at, **options))
        return visitors[-1]

    logged = len(server.output())
    yield arrive
    for app in visitors:
        app.close()
    assert not [error for app in visitors for error in app.errors]
    assert "Traceback" not in server.output()[logged:], server.output()[logged:]


@pytest.fixture
def app(visitor):
    return visitor()

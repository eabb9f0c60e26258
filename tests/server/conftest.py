from contextlib import ExitStack

import pytest

from tests.server.serving import in_thread
from tests.upstream import Upstream


@pytest.fixture
def upstream():
    with Upstream() as running:
        yield running


@pytest.fixture
def serve(upstream):
    """Starts a server in front of `upstream`."""
    with ExitStack() as running:
        yield lambda path="/v1", **options: running.enter_context(in_thread(upstream.url + path, **options))

"""Real servers for tests: in a thread, or as the `trimtab serve` command."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import httpx2

from tests.upstream import PATIENCE, eventually
from trimtab import Context
from trimtab.server import access
from trimtab.server.app import OPEN_PATHS, App


@contextmanager
def listening(app, token=None, open_paths=()):
    """The address of an ASGI app behind the access rules."""
    with access.listen("127.0.0.1", 0, token) as bound:
        server = access.guarded(app, token, open_paths)
        thread = threading.Thread(target=server.run, args=([bound.dup()],), daemon=True)
        thread.start()
        try:
            eventually(lambda: server.started)
            yield access.address(bound)
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def in_thread(upstream_url, window=8000, token=None, settings=None, **options):
    with (
        Context(window, **settings or {}) as context,
        listening(App(upstream_url, context, **options), token, OPEN_PATHS) as url,
        httpx2.Client(base_url=url, timeout=PATIENCE, trust_env=False, verify=False) as http,
    ):
        yield SimpleNamespace(url=url, context=context, http=http)


@contextmanager
def as_command(*arguments, env=None, code=None):
    """`code` runs in the process before the command does."""
    script = f"{code or ''}\nfrom trimtab.cli import main\nmain()"
    command = [sys.executable, "-c", script, "serve", "--port", "0", *map(str, arguments)]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("TRIMTAB_", "OTEL_"))}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=inherited | (env or {})) as process:
        try:
            process.url = process.stdout.readline().split()[-1]
            yield process
        finally:
            process.terminate()


def metric(server, name):
    lines = server.http.get("/metrics").text.splitlines()
    return float(next(line for line in lines if line.startswith(f"trimtab_{name} ")).split()[1])

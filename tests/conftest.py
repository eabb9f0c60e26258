import os
import secrets
import subprocess
import sys

import pytest
from sqlalchemy import make_url

_ENVIRONMENT = dict(os.environ)


@pytest.fixture(scope="session")
def hub_model():
    """The name of a small embedding model, downloaded by a process that still has the root certificates."""
    name = "Xenova/all-MiniLM-L6-v2"
    subprocess.run(
        [sys.executable, "-c", f"import trimtab; trimtab.Context(embedder={name!r})"], env=_ENVIRONMENT, check=True
    )
    return name


@pytest.fixture(autouse=True, scope="session")
def no_root_certificates(tmp_path_factory):
    """No test uses TLS, and each SDK client would spend 40 ms reading them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SSL_CERT_FILE", raising=False)
        patch.setenv("SSL_CERT_DIR", str(tmp_path_factory.mktemp("certificates")))
        yield


@pytest.fixture
def postgres_store():
    """The URL of a new, empty schema on the server that TRIMTAB_TEST_POSTGRES names."""
    admin_url = os.environ.get("TRIMTAB_TEST_POSTGRES")
    if not admin_url:
        pytest.skip("TRIMTAB_TEST_POSTGRES is not set")
    import psycopg

    name = f"test_{secrets.token_hex(8)}"
    with psycopg.connect(admin_url, autocommit=True) as admin:
        admin.execute(f"CREATE SCHEMA {name}")
    url = make_url(admin_url).update_query_dict({"options": f"-csearch_path={name}", "application_name": name})
    yield url.render_as_string(hide_password=False)
    with psycopg.connect(admin_url, autocommit=True) as admin:
        # The test's own pools may still be open.
        admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = %s", [name])
        admin.execute(f"DROP SCHEMA {name} CASCADE")


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    """A new, empty store of each kind: a path, then a URL."""
    return str(tmp_path / "store.db") if request.param == "sqlite" else request.getfixturevalue("postgres_store")

"""In a network namespace of its own, which holds only loopback, a test is left alone."""

import subprocess

from tests.support.cli import SECRET, Punchlog


def test_the_real_resolver_fails_where_there_is_no_name_server(tmp_path):
    punchlog = Punchlog(tmp_path / "data")
    punchlog.configure(destination={"kind": "webhook", "url": "https://hr.test/", "secret": SECRET})
    done = subprocess.run(["unshare", "-rn", *punchlog.command("doctor")], capture_output=True)
    assert done.returncode == 1
    assert b"Cannot reach hr.test: its name could not be looked up" in done.stdout

"""What an installed PC will not take, through the real command."""

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from punchlog.events import VERSION
from tests.pipeline.updates.installed import NEXT
from tests.support.cli import Punchlog

pytestmark = pytest.mark.slow


def assert_untouched(pc):
    assert [path.name for path in pc.install.versions.iterdir()] == [VERSION]


def test_a_pip_install_says_that_pip_updates_it(tmp_path):
    said = Punchlog(tmp_path / "data")("update", status=1).stderr
    assert "pip" in said and "no public key" in said
    assert not (tmp_path / "data").exists()


def test_a_build_with_no_key_cannot_update(pc, site):
    pc.lay_out(has_key=False)
    pc.release()
    assert "no public key built in" in pc("update", status=1).stderr
    assert site.asked == []


def test_updates_are_off_by_default(pc, site):
    pc.lay_out(check_seconds=0.01)
    pc.release()
    pc.configure()
    with pc.running():
        assert "switched off" in pc("update", status=1).stderr
        assert site.asked == []
        assert pc.json("update", "--check", status=0)["verdict"] == "wanted"
    assert site.asked == ["/manifest"]
    assert_untouched(pc)


def test_a_changed_older_or_off_domain_update_is_refused(pc, site):
    pc.lay_out()
    data = pc.release()
    elsewhere = site.url.replace("localhost", "127.0.0.1")

    def refusal():
        why = pc.json("update", status=1)["why"]
        assert pc.events()[-1]["reason"] == why
        assert_untouched(pc)
        return why

    site.pages["/update.zip"] = data[:-1] + b"?"
    assert refusal() == "changed"
    site.publish(data, "0.0.9")
    assert refusal() == "older"
    site.publish(data, NEXT, url=f"{elsewhere}/outside.zip")
    assert refusal() == "off_domain"
    assert "/outside.zip" not in site.asked
    site.publish(data, NEXT, key=Ed25519PrivateKey.generate())
    assert refusal() == "signature"
    assert [problem["kind"] for problem in pc.json("status")["problems"]] == ["update_refused"]

    site.publish(data, NEXT, share=0)
    assert pc.json("update", status=0)["verdict"] == "not_yet"
    assert pc.json("status")["problems"] == []
    assert pc.json("update", "--early", status=0)["verdict"] == "installed"


def test_nothing_is_installed_while_others_could_change_the_files_to_go_back_to(pc):
    pc.lay_out()
    pc.release()
    (pc.install.versions / VERSION / "punchlog/stages/state.py").chmod(0o666)
    assert "state.py can be changed by other users" in pc("update", status=1).stderr
    assert_untouched(pc)


def test_files_that_are_swapped_after_the_check_never_run(pc, tmp_path):
    pc.lay_out()
    pc.release()
    pc("update")
    with (pc.install.versions / NEXT / "punchlog/events/__init__.py").open("a") as source:
        source.write(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n")
    assert pc.run_until(lambda: "rolled_back" in pc.steps()) == []
    assert pc.events()[-1]["fault"] == "changed"
    assert not (tmp_path / "ran").exists()

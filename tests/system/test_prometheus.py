"""The example alert rules, and a real hub's metrics, as Prometheus's own `promtool` judges them."""

import re
import subprocess
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.hub import RealHub
from tests.support.metrics import samples_in

DOCS = Path(__file__).parents[2] / "docs/hub"
RULES = DOCS / "alert-rules.yml"


@pytest.fixture(scope="module")
def scrape(tmp_path_factory):
    hub = RealHub(tmp_path_factory.mktemp("hub"))
    token = hub.json("token", "add", "prometheus", "--metrics")["token"]
    with hub.running(), httpx.Client(base_url=hub.url, trust_env=False) as client:
        assert client.get("/metrics").status_code == 401
        answer = client.get("/metrics", headers={"authorization": f"Bearer {token}"})
    return answer.raise_for_status().text


def promtool(*arguments, given=""):
    ran = subprocess.run(["promtool", *arguments], input=given, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_promtool_accepts_the_rules():
    promtool("check", "rules", RULES)


def test_promtool_accepts_a_scrape(scrape):
    assert "process_resident_memory_bytes" in scrape
    promtool("check", "metrics", given=scrape)


def test_every_metric_state_and_kind_that_the_rules_name_exists(scrape):
    samples = samples_in(scrape)
    [group] = yaml.safe_load(RULES.read_text())["groups"]
    expressions = " ".join(rule["expr"] for rule in group["rules"])
    names = set(re.findall(r"(?:punchlog|process)_\w+", expressions))
    assert names and names <= {key[0] for key in samples}
    chosen = re.findall(r'(\w+)\{(?:kind|state)=~?"(.+?)"', expressions)
    series = {(name, value) for name, values in chosen for value in values.split("|")}
    assert series and series <= samples.keys()


def test_the_docs_list_exactly_the_hubs_metrics(scrape):
    listed = re.findall(r"^\| `(punchlog_\w+)`", (DOCS / "monitoring.md").read_text(), re.M)
    assert set(listed) == set(re.findall(r"^# TYPE (punchlog_\w+)", scrape, re.M))

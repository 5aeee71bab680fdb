"""The worked budgets in examples/ and docs/planning.md say what the commands say."""

import json
import re
import shlex

import pytest

from harness import ROOT, command

EXAMPLES = sorted(scenario.parent for scenario in ROOT.glob("examples/*/scenario.yaml"))
MANUAL = ROOT / "docs/planning.md"


@pytest.mark.parametrize("page", [MANUAL, *(folder / "README.md" for folder in EXAMPLES)],
                         ids=lambda page: page.parent.name)
def test_the_arithmetic_on_a_page_is_what_plan_prints(page):
    shown = re.findall(r"^\$ stopbank (plan .*)\n((?:[^$`].*\n)+)", page.read_text(), re.MULTILINE)
    assert shown
    for line, output in shown:
        assert command(*shlex.split(line)).stdout == output


@pytest.mark.parametrize("folder", EXAMPLES, ids=lambda folder: folder.name)
def test_an_example_meets_its_objectives_and_needs_its_protection(folder):
    result = command("simulate", "stopbank.yaml", "scenario.yaml", "--json", cwd=folder, timeout=120)
    answer = json.loads(result.stdout)
    assert result.returncode == 0 and answer["objectives"], answer["objectives"]
    assert answer["protected"]["useful_share"] > answer["unprotected"]["useful_share"] + 0.2


def test_the_manuals_scenario_runs(tmp_path):
    (tmp_path / "scenario.yaml").write_text(re.search(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    file = ROOT / "examples/bank/stopbank.yaml"
    result = command("simulate", file, tmp_path / "scenario.yaml", timeout=120)
    assert "from acme are useful within 300 ms" in result.stdout, result.stderr

"""The layout, the docs' examples, the packaging and the benchmarks."""

import inspect
import os
import re
import shutil
import subprocess
import sys

import pytest

import eventlog as el
from benchmarks.inputs import Inputs
from benchmarks.table import ALL
from tests.helpers import FIXTURES, ROOT

SOURCE = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(
        ".__init__"
    ): path.read_text()
    for path in (ROOT / "eventlog").rglob("*.py")
}


@pytest.mark.parametrize(
    ("pattern", "users"),
    [
        (r"(import|from) pm4py", {"mining"}),
        (r"import requests", {"sources.redmine.client"}),
        (r"import numpy", {"frames.kernels", "measures.calendar"}),
        (
            r"ThreadPool|TemporaryDirectory",
            {
                "_execution",
                "sources.redmine.syncing",
                "sources.redmine.database",
                "export.spreadsheets",
            },
        ),
        (
            r"register_io_source|sink_batches|PartitionBy|pipe_with_schema",
            {"_execution.polars_compat"},
        ),
        (r"\._ldf|\._df\b|\.__class__ =|sys\.\w+ = ", set()),
    ],
)
def test_each_dependency_has_its_place(pattern, users):
    found = {
        name.removeprefix("eventlog.") for name, text in SOURCE.items() if re.search(pattern, text)
    }
    assert {name if name in users else name.split(".")[0] for name in found} == users


def test_importing_loads_nothing_heavy():
    script = "import sys, eventlog.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, text=True
    ).stdout.split()
    assert {"pm4py", "pandas", "requests", "matplotlib", "pygraphviz", "jinja2", "dask"} & {
        *loaded
    } == set()


PAGES = [
    page
    for page in [
        ROOT / "README.md",
        *sorted(ROOT.glob("docs/*.md")),
        *sorted(FIXTURES.glob("manual/*/*.md")),
    ]
    if "```python\n" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_the_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    """Blocks marked `py` need a server or a cluster, and have tests of their own.

    The fixtures hold the examples of released manuals, which must keep running.
    """
    (tmp_path / "fixtures").symlink_to(FIXTURES)
    monkeypatch.chdir(tmp_path)
    names = {}
    for code, shown in re.findall(
        r"(?s)```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", page.read_text()
    ):
        exec(code, names)
        printed = capsys.readouterr().out
        assert not shown or printed.split() == shown.split()


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_runs_the_tutorial_elsewhere(tmp_path, way):
    def run(*command, **options):
        return subprocess.run(
            [*map(str, command)],
            check=True,
            capture_output=True,
            text=True,
            **{"cwd": tmp_path} | options,
        ).stdout

    clone = tmp_path / "clone"
    shutil.copytree(
        ROOT / "eventlog", clone / "eventlog", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, clone)
    pip, offline = (
        [sys.executable, "-m", "pip"],
        ["--no-deps", "--no-build-isolation", "--no-index"],
    )
    if way == "wheel":
        run(*pip, "wheel", *offline, clone)
        source = next(tmp_path.glob("polars_eventlog-*.whl"))
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "test"],
        ):
            run("git", *step, cwd=clone)
        source = f"git+{clone.as_uri()}"
    run(*pip, "install", *offline, "--target", tmp_path / "site", source)
    shutil.copytree(FIXTURES / "redmine", tmp_path / "fixtures/redmine")
    tutorial = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text())
    script = f"""{"".join(tutorial)}
el.write_xes(log, "a.xes")
print(el.__file__, el.summarize(log).collect()["done"].item())"""
    assert run(
        sys.executable, "-c", script, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    ).split()[-2:] == [str(tmp_path / "site/eventlog/__init__.py"), "283"]
    assert (tmp_path / "site/eventlog/py.typed").exists()


def test_each_public_function_has_an_example():
    modules = (el, el.redmine, el.jira, el.sap, el.mining)
    public = [getattr(module, name) for module in modules for name in module.__all__]
    lacking = [f for f in public if inspect.isfunction(f) and ">>>" not in (f.__doc__ or "")]
    assert lacking == [el.redmine.sync]  # Its example needs a server.


def test_the_manuals_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return Inputs(tmp_path_factory.mktemp("inputs"), 3_000, seed=5)


@pytest.mark.filterwarnings("ignore::polars.exceptions.PerformanceWarning")
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # pm4py uses numpy.matrix.
@pytest.mark.parametrize("work", [work for work in ALL if work.peers], ids=lambda work: work.name)
def test_peers_do_the_same_job(work, inputs, tmp_path):
    ours = work.essence(work.ours(inputs, tmp_path)())
    assert {
        name: work.essence(peer(inputs, tmp_path)()) for name, peer in work.peers.items()
    } == dict.fromkeys(work.peers, ours)


def test_the_generator_is_seeded_and_its_history_unbroken(inputs, tmp_path):
    again = Inputs(tmp_path, inputs.journals, inputs.seed)
    assert again.log().events.collect().equals(inputs.log().events.collect())
    assert el.audit(inputs.log()).findings["rows"].sum() == 0

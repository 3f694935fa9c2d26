"""LaTeX tables, figures and citations."""

import csv
import re
import shutil
import subprocess
from itertools import combinations
from xml.etree import ElementTree

import pytest
import yaml

import vocaleval
from support import ROOT, cli, coaching
from support.other_releases import empath
from support.releases import listener
from support.scripted import stop, stored_result

AWKWARD = r"[50%] a_b & #1 $x^2$ {\input} ~ é 音声模型很长"


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_latex_has_rules_intervals_and_the_signature(three_runs):
    stored = stored_result(three_runs / "strong/vocalgrad")
    accuracy, (low, high) = stored["metrics"]["accuracy"], stored["intervals"]["accuracy"]
    text = cli("leaderboard", three_runs, "--format", "latex").stdout
    assert re.findall(r"\\(\w+)rule", text) == ["top", "mid", "bottom"]
    assert f"& strong & {100 * accuracy:.1f} " in text
    assert f"({100 * low:.1f}--{100 * high:.1f})" in text
    caption = re.search(r"\\caption\{.*", text)[0]
    assert stored["signature"] in caption.replace(r"\allowbreak{}", "").replace(r"\textbar{}", "|")
    assert "echo" not in text

    options = ("--format", "latex", "--by-category", "--no-intervals")
    text = cli("leaderboard", three_runs, *options).stdout
    by_category = stored["breakdowns"]["by_category"]
    cells = (f"{100 * by_category[name]['accuracy']:.1f}" for name in ("volume", "echo"))
    assert f"strong & {' & '.join(cells)} \\\\" in text
    assert f"{100 * low:.1f}--" not in text


def test_runs_share_a_letter_unless_compare_tells_them_apart(three_runs):
    text = cli("leaderboard", three_runs, "--format", "latex").stdout
    found = re.findall(r"\\textsuperscript\{([a-z,]+)\} & (\w+)", text)
    letters = {name: set(own.split(",")) for own, name in found}
    assert letters == {"strong": {"a"}, "twin": {"a", "b"}, "weaker": {"b"}}
    for first, second in combinations(letters, 2):
        (test,) = vocaleval.compare(three_runs / first, three_runs / second).comparisons
        assert bool(letters[first] & letters[second]) == (test.verdict == "no clear difference")


def test_an_unfinished_run_has_no_figures_of_its_own(affect, tmp_path):
    vocaleval.run("vocalaffect", empath, name="stopped", data=affect, out=tmp_path / "run")
    stop(tmp_path / "run/vocalaffect", 9)
    vocaleval.report(tmp_path / "run", figures=tmp_path / "figures")
    assert "stopped" not in (tmp_path / "figures/index.csv").read_text("utf-8-sig")


def test_a_leaderboards_figure_shows_coverage_and_marks(release, tmp_path):
    def unsure_of_echo(request):
        return "Hm." if "echo" in request.text else listener(request)

    run = vocaleval.run("vocalgrad", unsure_of_echo, name="shy", data=release, interval="clip")
    vocaleval.report(run, figures=tmp_path / "figures")
    plotted = read_csv(tmp_path / "figures/leaderboard-vocalgrad-accuracy.csv")
    assert "shy† (coverage 50.0%)" in [row["name"] for row in plotted]
    assert "†shy: interval: clip." in read_csv(tmp_path / "figures/index.csv")[0]["note"]


def test_latex_escapes_names(release, tmp_path):
    vocaleval.run("vocalgrad", listener, name=AWKWARD[:-4], data=release, limit=2, out=tmp_path)
    text = cli("leaderboard", tmp_path, "--format", "latex").stdout.replace(r"\allowbreak{}", "")
    assert r"{[}50\%] a\_b \& \#1 \$x\textasciicircum{}2\$ \{\textbackslash{}input\} " in text
    assert r" \textasciitilde{} \'{e} (U+97F3)(U+58F0)" in text


def test_figures_have_the_stored_numbers_in_grey_at_a_columns_width(three_runs, tmp_path):
    assert cli("report", three_runs / "strong", "--figures", tmp_path).exit_code == 0
    stored, index = stored_result(three_runs / "strong/vocalgrad"), read_csv(tmp_path / "index.csv")
    assert len(index) == 6  # Two leaderboards, and the four plots of a VocalGrad run.
    for row in index:
        pdf, svg = (
            (tmp_path / f"{row['file']}.{suffix}").read_bytes() for suffix in ("pdf", "svg")
        )
        assert pdf.startswith(b"%PDF")
        assert b"/Type3" not in pdf
        assert ElementTree.fromstring(svg).get("width") == "234pt"  # 3.25 inches
        colours = re.findall(rb"#(\w\w)(\w\w)(\w\w)\b(?!\))", svg)
        assert {len(set(colour)) for colour in colours} == {1}
        assert min(map(float, re.findall(rb"font(?:-size)?: ([\d.]+)px", svg))) >= 6

    plotted = read_csv(tmp_path / "vocalgrad-strong-accuracy-by-category.csv")
    assert {row["name"]: float(row["value"]) for row in plotted} == {
        name: metrics["accuracy"] for name, metrics in stored["breakdowns"]["by_category"].items()
    }
    first = read_csv(tmp_path / "leaderboard-vocalgrad-accuracy.csv")[0]
    assert [float(first["low"]), float(first["high"])] == stored["intervals"]["accuracy"]
    bibliography = (tmp_path / "references.bib").read_text()
    assert re.findall(r"eprint *= \{(.*?)\}", bibliography) == ["2610.23745"]


def test_figures_of_a_probe_and_of_thresholds(tmp_path):
    vocaleval.report(ROOT / "tests/fixtures/v1/experiments/out", figures=tmp_path)
    index = read_csv(tmp_path / "index.csv")
    assert {row["subject"].split()[0] for row in index} == {"probe", "thresholds"}
    assert all(read_csv(tmp_path / f"{row['file']}.csv") for row in index)


def test_a_report_cites_the_benchmarks_that_it_uses(affect, report, tmp_path):
    vocaleval.run("vocalaffect", empath, data=affect, out=tmp_path / "run")
    page = report(tmp_path / "run", "--no-audio")
    assert re.findall(r"eprint *= \{(.*?)\}", page) == ["2608.28932"]


def test_the_citation_file_names_this_version_and_the_benchmarks():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    assert citation["version"] == vocaleval.__version__
    papers = {reference["url"].rpartition("/")[2] for reference in citation["references"]}
    assert papers == {"2610.23745", "2608.28932", "2609.04241"}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs texlive-latex-recommended")
def test_the_tables_and_figures_compile(three_runs, release, affect, singing, tmp_path):
    runs = shutil.copytree(three_runs, tmp_path / "runs")
    stop(runs / "twin/vocalgrad", 100)
    awkward = {"name": AWKWARD, "out": runs / "awkward"}
    vocaleval.run("vocalgrad", listener, data=release, **awkward)
    vocaleval.run("vocalaffect", empath, data=affect, **awkward)
    coaching.add_claims(singing["data"])
    vocaleval.run("vocalcoach-claims", coaching.oracle, judge=coaching.judge, **awkward, **singing)
    tables = cli("leaderboard", runs, "--format", "latex", "--by-category", "--published").stdout
    vocaleval.report(runs / "awkward", figures=tmp_path / "figures")
    figures = [
        rf"\noindent\includegraphics{{figures/{path.stem}}}\par"
        for path in (tmp_path / "figures").glob("*.pdf")
    ]
    start = (
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\extrafloats{30}"
        r"\usepackage[textwidth=6.75in,columnsep=0.24in]{geometry}\begin{document}"
    )
    (tmp_path / "paper.tex").write_text("\n".join([start, tables, *figures, r"\end{document}"]))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Overfull \\hbox" not in done.stdout

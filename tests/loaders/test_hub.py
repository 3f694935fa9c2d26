import json
import time

import pytest

import vocaleval
from support import cli, python
from support.hub import COMMIT
from support.releases import listener, official_rows, release_rows, write_release
from vocaleval import InputError
from vocaleval.loaders.vocalgrad import open_release

PINNED = "00e66e7aef76a453b3c98eeadd6c7ca7ced0cf78"


@pytest.fixture
def official(tmp_path):
    """The official 21,600 rows, with audio for the first few."""
    rows = official_rows()
    folder = write_release(tmp_path / "official", rows[:64])
    return write_release(folder, rows, audio=False)


def test_the_first_streamed_row_needs_no_listing(hub, official, tmp_path):
    hub.serve("ynklab/vocalgrad", official, PINNED)
    rows = iter(vocaleval.load_dataset("vocalgrad", streaming=True))
    first = next(rows)
    rows.close()
    cache = tmp_path / "hf/hub/datasets--ynklab--vocalgrad/snapshots" / PINNED
    assert first["audio"]["path"] == str(cache / first["file_name"])
    assert len(vocaleval.read_audio(first["audio"])) == 8000
    assert all(f"/resolve/{PINNED}/" in path for _, path in hub.requests)
    assert len(hub.audio_downloads()) <= 33


def test_only_the_pinned_revision_of_the_official_repository_is_official(hub, official):
    hub.serve("ynklab/vocalgrad", official, PINNED)
    assert open_release("ynklab/vocalgrad").difference is None
    assert open_release("ynklab/vocalgrad@main").difference is None
    hub.serve("ynklab/vocalgrad", official, COMMIT)
    assert "pinned revision" in open_release("ynklab/vocalgrad@main").difference


def test_audio_is_fetched_concurrently_and_ahead_of_the_model(hub, release, tmp_path):
    hub.serve("lab/set", release)
    hub.delay = 0.02
    fetched = []

    def model(request):
        deadline = time.monotonic() + 20
        while len(hub.audio_downloads()) < 20 and time.monotonic() < deadline:
            time.sleep(0.01)
        fetched.append(len(hub.audio_downloads()))
        return listener(request)

    results = vocaleval.run("vocalgrad", model, data="lab/set", out=tmp_path / "run")
    assert results["vocalgrad"].metrics["accuracy"] == 1
    assert 20 <= fetched[0] < 96
    assert hub.most_in_flight > 2
    assert len(hub.audio_downloads()) == 96
    data = json.loads((tmp_path / "run/vocalgrad/run.json").read_text())["data"]
    assert (data["location"], data["revision"]) == ("lab/set", COMMIT)


def test_a_rate_limit_is_waited_out(hub, release, monkeypatch, caplog):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    hub.serve("lab/busy", release)
    hub.refusals = 20  # More than the client's own retries.
    result = vocaleval.run("vocalgrad", listener, data="lab/busy", limit=1)["vocalgrad"]
    assert result.metrics["accuracy"] == 1
    assert caplog.text.count("run `hf auth login` or set HF_TOKEN") == 1


def test_a_download_draws_no_bar_for_each_file(hub, release, capsys):
    hub.serve("lab/set", release)
    vocaleval.load_dataset("vocalgrad", "lab/set", limit=2)
    assert ".wav" not in capsys.readouterr().err


OFFLINE_JOB = """
import sys, vocaleval
assert len(vocaleval.load_dataset("vocalgrad", "lab/set")) == 96
assert len(list(vocaleval.load_dataset("vocalgrad", "lab/set", streaming=True))) == 96
vocaleval.run("vocalgrad", "baseline:majority", data="lab/set", out="run")
print(vocaleval.score("vocalgrad", "run").metrics["n_correct"])
"""


def test_with_everything_cached_an_offline_cluster_makes_no_request(hub, release, tmp_path):
    hub.serve("lab/set", release)
    offline = hub.environment(tmp_path / "hf") | {"HF_HUB_OFFLINE": "1"}
    assert "96 audio files" in cli("data", "download", "vocalgrad", "--data", "lab/set").stdout
    hub.requests.clear()
    job = python("-c", OFFLINE_JOB, cwd=tmp_path, env=offline)
    assert job.stdout == "48\n", job.stderr
    assert hub.requests == []


def test_offline_an_incomplete_copy_is_noticed(hub, release, tmp_path):
    hub.serve("lab/set", release)
    data = ("vocalgrad", "--data", "lab/set")
    cli("data", "download", *data, "--limit", 48)
    offline = hub.environment(tmp_path / "hf") | {"HF_HUB_OFFLINE": "1"}
    done = python("-m", "vocaleval", "data", "check", *data, "--json", env=offline)
    assert done.returncode == 2
    assert len(json.loads(done.stdout)["missing"]) == 48
    assert json.loads(done.stdout)["hashes_compared"] == 48


def test_a_file_that_the_hub_lacks_fails_its_row_alone(hub, release):
    (release / release_rows()[3]["file_name"]).unlink()
    hub.serve("lab/set", release)
    result = vocaleval.run("vocalgrad", listener, data="lab/set", partial=True)["vocalgrad"]
    assert (result.metrics["n_correct"], result.details["n_failed"]) == (95, 1)
    assert cli("data", "download", "vocalgrad", "--data", "lab/set").exit_code == 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("lab/absent", "neither a folder nor a dataset"),
        ("lab/set@v9", "no revision 'v9'"),
        ("lab/gated", "gated.*hf auth login"),
    ],
)
def test_hub_errors_name_the_remedy(hub, release, data, message):
    hub.serve("lab/set", release)
    hub.gated.add("lab/gated")
    with pytest.raises(InputError, match=message):
        vocaleval.load_dataset("vocalgrad", data)

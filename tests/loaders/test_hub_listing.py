"""The cached listing and its hashes, with the real huggingface_hub and hf_xet on loopback."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _xet

import vocaleval
from support import cli
from support.hub import COMMIT
from support.releases import listener, release_rows, write_release
from vocaleval import RunError

DATA = f"lab/set@{COMMIT}"
ROWS = release_rows()[:6] + release_rows()[-6:]
NAMES = [row["file_name"] for row in ROWS]


@pytest.fixture
def xet(hub, tmp_path, monkeypatch):
    """The stand-in Hub, with Xet switched on and no waiting between attempts."""
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    monkeypatch.setenv("HF_HUB_DISABLE_XET", "0")
    monkeypatch.setenv("HF_XET_CACHE", str(tmp_path / "xet"))
    monkeypatch.setenv("HF_XET_TELEMETRY_ENABLED", "0")
    monkeypatch.setenv("HF_XET_CLIENT_RETRY_BASE_DELAY", "1ms")
    monkeypatch.setattr(_xet, "XET_CONNECTION_INFO_CACHE", {})  # An earlier test had this port.
    monkeypatch.setattr(time, "sleep", lambda _: None)
    return hub


@pytest.fixture
def small(xet, tmp_path):
    """Twelve clips in Xet."""
    xet.page_size = 5
    xet.serve("lab/set", folder := write_release(tmp_path / "set", ROWS), xet="*.wav")
    return folder


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "hf/hub/datasets--lab--set"


def audio_of(folder):
    return [(folder / name).read_bytes() for name in NAMES]


def download():
    done = cli("data", "download", "vocalgrad", "--data", DATA)
    assert done.exit_code == 0, done.stderr
    return done


def check(*options):
    done = cli("data", "check", "vocalgrad", "--data", DATA, "--json", *options)
    return done.exit_code, json.loads(done.stdout)


def damage(path):
    """Change the last byte, which leaves a WAV file playable and of the right size."""
    content = path.read_bytes()
    path.chmod(0o644)
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def test_many_files_take_few_requests(xet, release):
    xet.serve("lab/set", release, xet="*.wav")
    assert "96 audio files" in download().stdout
    assert xet.count("/tree/") == 2  # For our hashes, and for the client.
    assert xet.count(".wav") <= 20 + 32  # Before the listing, and while it is on its way.

    xet.requests.clear()
    xet.transfers.clear()
    assert check()[1]["hashes_compared"] == 96
    assert xet.requests == []
    assert xet.transfers == []


def test_a_few_files_need_no_listing(xet, release, tmp_path):
    xet.serve("lab/set", release, xet="*.wav")
    vocaleval.run("vocalgrad", listener, data=DATA, limit=2, out=tmp_path / "run")
    assert xet.count(".wav") == 2
    assert xet.count("/tree/") == 0
    xet.requests.clear()
    vocaleval.score("vocalgrad", tmp_path / "run")
    assert xet.requests == []


@pytest.mark.parametrize("fault", [503, "cut"])
def test_files_are_fetched_by_name_when_the_listing_fails(xet, release, fault):
    xet.serve("lab/set", release)
    xet.page_size, xet.listing_fault = 5, fault
    assert download().stderr.count("Could not fetch the listing") == 1
    assert len(xet.audio_downloads()) == 96

    status, report = check()
    assert status == 0
    assert "Could not fetch the listing" in report["hashes_skipped"]


def test_a_file_that_the_listing_lacks_fails_its_row_alone(xet, small):
    (small / NAMES[-1]).unlink()
    result = vocaleval.run("vocalgrad", listener, data=DATA, partial=True)["vocalgrad"]
    assert (result.metrics["n_correct"], result.details["n_failed"]) == (11, 1)
    status, report = check()
    assert (status, report["missing"]) == (2, [NAMES[-1]])
    assert report["hashes_compared"] == 11


def test_an_incomplete_listing_hides_no_file(xet, small, cache, tmp_path):
    (small / NAMES[0]).rename(tmp_path / "aside")
    cli("data", "check", "vocalgrad", "--data", DATA)
    shutil.rmtree(cache / ".no_exist")
    (tmp_path / "aside").rename(small / NAMES[0])
    status, report = check()
    assert (status, report["missing"]) == (0, [])
    assert (report["hashes_checked"], report["hashes_compared"]) == (False, 11)
    assert NAMES[0] in report["hashes_skipped"]


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("refusals", ["refusals", "storage_refusals"])
def test_a_passing_fault_of_the_hub_or_its_storage_is_retried(xet, small, refusals, status):
    xet.refusal_status = status
    setattr(xet, refusals, 8)  # More than either client's own retries.
    (row,) = vocaleval.load_dataset("vocalgrad", DATA, limit=1)
    assert Path(row["audio"]["path"]).read_bytes() == (small / row["file_name"]).read_bytes()


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("suffix", ["/revision/main", f"/tree/{COMMIT}"])
def test_listing_your_own_repository_is_retried(xet, small, suffix, status):
    xet.refusals, xet.refusal_status, xet.refused_suffix = 3, status, suffix
    task = vocaleval.choice_task("own", "lab/set", prompt="{choices}?")
    assert len(vocaleval.load_dataset(task, limit=2)) == 2
    assert xet.refusals == 0


def test_a_lasting_server_error_is_named(xet, small):
    xet.refusals, xet.refusal_status = 1000, 503
    with pytest.raises(RunError, match=r"Could not fetch .*503.*try again"):
        vocaleval.load_dataset("vocalgrad", DATA, limit=1)


def test_the_stand_in_gives_the_ids_that_git_does(xet, small):
    xet.serve("lab/set", small)
    printed = subprocess.check_output(["git", "hash-object", "--no-filters", small / NAMES[0]])
    assert xet.entry("lab/set", NAMES[0])["oid"] == printed.decode().strip()


@pytest.mark.parametrize("storage", [{}, {"lfs": "*.wav"}, {"xet": "*.wav"}], ids=str)
def test_check_names_a_damaged_file_and_repairs_it(xet, small, cache, storage):
    xet.serve("lab/set", small, **storage)
    status, report = check()
    assert (status, report["hashes_checked"], report["hashes_compared"]) == (0, True, 12)

    damage(cache / "snapshots" / COMMIT / NAMES[7])
    status, report = check()
    assert (status, report["wrong_hash"], report["unreadable"]) == (2, [NAMES[7]], [])
    shown = cli("data", "check", "vocalgrad", "--data", DATA)
    assert "Hashes: 12 files compared with the Hub's listing, 1 wrong" in shown.stdout
    assert f"wrong hash: {NAMES[7]}" in shown.stdout
    assert "--repair" in shown.stderr

    status, report = check("--repair")
    assert (status, report["wrong_hash"], report["repaired"]) == (0, [], [NAMES[7]])
    assert audio_of(cache / "snapshots" / COMMIT) == audio_of(small)


def test_check_says_when_a_new_download_differs_too(xet, small, cache):
    xet.serve("lab/set", small)
    assert check()[0] == 0
    damage(small / NAMES[0])
    damage(cache / "snapshots" / COMMIT / NAMES[0])
    done = cli("data", "check", "vocalgrad", "--data", DATA, "--repair")
    assert done.exit_code == 2
    assert "A new download differed too" in done.stderr


def test_check_repairs_an_exports_shard(xet, small, cache, tmp_path):
    cli("data", "export", "vocalgrad", "--data", small, "--out", tmp_path / "out")
    xet.serve("lab/set", tmp_path / "out", xet="*.parquet")
    download()
    shard = min((snapshot := cache / "snapshots" / COMMIT).rglob("*.parquet"))
    damage(shard)
    status, report = check()
    assert (status, report["wrong_hash"]) == (2, [shard.relative_to(snapshot).as_posix()])
    assert "--repair" in report["unreadable"][0]
    assert check("--repair")[0] == 0


def test_offline_check_uses_a_cached_listing(xet, small, cache, monkeypatch):
    check()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    xet.requests.clear()
    damage(cache / "snapshots" / COMMIT / NAMES[0])
    assert check()[1]["wrong_hash"] == [NAMES[0]]
    refused = cli("data", "check", "vocalgrad", "--data", DATA, "--repair")
    assert refused.exit_code == 2
    assert "where there is internet" in refused.stderr

    next(cache.glob("vocaleval-*.json")).unlink()
    shown = cli("data", "check", "vocalgrad", "--data", DATA)
    assert "Hashes were not checked. The listing of lab/set is not in the cache" in shown.stdout
    assert xet.requests == []


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
def test_whoever_can_read_the_cached_files_can_read_the_listing(xet, small, cache):
    check()
    index = cache / "snapshots" / COMMIT / "metadata.csv"
    assert next(cache.glob("vocaleval-*.json")).stat().st_mode == index.stat().st_mode


def test_check_says_why_it_compared_no_hashes(xet, small):
    assert "A folder has no listing" in cli("data", "check", "vocalgrad", "--data", small).stdout
    assert check("--no-audio")[1]["hashes_checked"] is False
    assert xet.count("/tree/") == 0
    assert cli("data", "check", "vocalgrad", "--no-audio", "--repair").exit_code == 2

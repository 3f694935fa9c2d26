"""The cached listing and its hashes, with the real huggingface_hub and hf_xet on loopback."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _http, _xet

import vocaleval
from support import cli, python
from support.hub import COMMIT
from support.releases import listener, official_rows, release_rows, write_release
from vocaleval import RunError
from vocaleval.loaders import hub as hub_loader
from vocaleval.loaders import hub_listing
from vocaleval.loaders.hub_notices import RATE_LIMIT_NOTICE

DATA = f"lab/set@{COMMIT}"
ROWS = release_rows()[:6] + release_rows()[-6:]
NAMES = [row["file_name"] for row in ROWS]
PAGES = 3  # Twelve clips, two folders and the index, five to a page.
BY_NAME = 4  # How many files these tests ask for by name before they list.


@pytest.fixture
def xet(hub, tmp_path, monkeypatch):
    """The stand-in Hub, with Xet switched on and no waiting between attempts."""
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    monkeypatch.setenv("HF_HUB_DISABLE_XET", "0")
    monkeypatch.setenv("HF_XET_CACHE", str(tmp_path / "xet"))
    monkeypatch.setenv("HF_XET_TELEMETRY_ENABLED", "0")
    monkeypatch.setenv("HF_XET_CLIENT_RETRY_BASE_DELAY", "1ms")
    monkeypatch.setattr(_xet, "XET_CONNECTION_INFO_CACHE", {})  # An earlier test had this port.
    monkeypatch.setattr(_http, "time", SimpleNamespace(**vars(time) | {"sleep": lambda _: None}))
    return hub


@pytest.fixture
def small(xet, tmp_path, monkeypatch):
    """Twelve clips in Xet. Each costs hf_xet some time, so the listing comes early."""
    monkeypatch.setattr(hub_listing, "_FILES_BEFORE_LISTING", BY_NAME)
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


WAYS = {
    "run": lambda _: vocaleval.run("vocalgrad", listener, data=DATA),
    "load": lambda _: vocaleval.load_dataset("vocalgrad", DATA),
    "stream": lambda _: list(vocaleval.load_dataset("vocalgrad", DATA, streaming=True)),
    "download": lambda _: download(),
    "check": lambda _: check(),
    "export": lambda out: cli("data", "export", "vocalgrad", "--data", DATA, "--out", out),
}


@pytest.mark.parametrize("way", WAYS)
def test_many_files_take_one_listing_and_one_token(xet, small, cache, tmp_path, way):
    WAYS[way](tmp_path / "first")
    assert audio_of(cache / "snapshots" / COMMIT) == audio_of(small)
    assert xet.count("/tree/") == PAGES
    assert xet.count("/xet-read-token/") == 1
    assert xet.count(".wav") <= BY_NAME

    xet.requests.clear()
    xet.transfers.clear()
    WAYS[way](tmp_path / "second")
    assert xet.requests == []
    assert xet.transfers == []


def test_a_few_files_need_no_listing(xet, release, tmp_path):
    xet.serve("lab/set", release, xet="*.wav")
    vocaleval.run("vocalgrad", listener, data=DATA, limit=2, out=tmp_path / "run")
    assert xet.count(".wav") == 2
    xet.requests.clear()
    vocaleval.score("vocalgrad", tmp_path / "run")
    assert xet.requests == []

    xet.serve("lab/stream", release, xet="*.wav")
    earlier = set(threading.enumerate())
    rows = iter(vocaleval.load_dataset("vocalgrad", "lab/stream", streaming=True))
    next(rows)
    rows.close()
    for thread in set(threading.enumerate()) - earlier:
        if thread.name == "vocaleval-prefetch":
            thread.join(10)
    assert xet.count("/tree/") == 0


def test_processes_that_share_a_cache_list_once(xet, release, tmp_path):
    xet.serve("lab/set", release, xet="*.wav")
    xet.page_size, xet.delay = 10, 0.03  # Both want the listing while it is on its way.

    def fetch(category):
        command = ("-m", "vocaleval", "data", "download", "vocalgrad", "--data", DATA)
        options = ("--category", category, "--limit", 24)
        return python(*command, *options, env=xet.environment(tmp_path / "hf"))

    with ThreadPoolExecutor() as pool:
        assert [done.returncode for done in pool.map(fetch, ("volume", "echo"))] == [0, 0]
    assert xet.count("/tree/") == 10  # 96 clips, two folders and the index.
    assert xet.count(".wav") <= 2 * 20


@pytest.mark.parametrize("fault", [429, 503, "cut"])
def test_files_are_fetched_by_name_when_the_listing_fails(xet, small, cache, fault):
    xet.listing_fault = fault
    assert download().stderr.count("Could not list the files of lab/set") == 1
    assert audio_of(cache / "snapshots" / COMMIT) == audio_of(small)
    assert xet.count(".wav") == 12
    assert not (cache / "trees").exists()

    status, report = check()
    assert (status, report["hashes_checked"]) == (0, False)
    assert "Could not list the files of lab/set" in report["hashes_skipped"]


def test_a_failed_listing_is_tried_again_later(xet, small, monkeypatch):
    monkeypatch.setattr(hub_listing, "_FILES_BETWEEN_ATTEMPTS", 5)
    xet.listing_fault = 503
    for name in ["metadata.csv", *NAMES[:6]]:
        hub_loader.download("lab/set", name, COMMIT)
    xet.listing_fault = None
    for name in NAMES[6:]:
        hub_loader.download("lab/set", name, COMMIT)
    assert xet.count(".wav") == 8  # Listings came before the fifth and the tenth download.


def test_a_stalled_listing_is_not_waited_for(xet, small, cache, monkeypatch):
    monkeypatch.setattr(hub_listing, "_PATIENCE_SECONDS", 0.05)
    xet.listing_fault = threading.Event()
    try:
        assert "no answer in" in download().stderr
    finally:
        xet.listing_fault.set()
        for thread in threading.enumerate():
            if thread.name == "vocaleval-listing":
                thread.join(10)
    assert audio_of(cache / "snapshots" / COMMIT) == audio_of(small)


@pytest.mark.parametrize("lack", ["disabled", "not installed", "no tree cache"])
def test_a_client_that_cannot_use_a_listing_asks_for_none(xet, small, cache, monkeypatch, lack):
    if lack == "disabled":
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    elif lack == "not installed":
        monkeypatch.setattr(hub_listing, "find_spec", lambda name: None)
        monkeypatch.setattr("huggingface_hub.file_download.is_xet_available", lambda: False)
    else:
        older = SimpleNamespace(errors=huggingface_hub.errors)
        monkeypatch.setattr(hub_listing, "huggingface_hub", older)
    download()
    assert audio_of(cache / "snapshots" / COMMIT) == audio_of(small)
    assert xet.count("/tree/") == 0


def test_files_outside_xet_are_still_asked_for_by_name(xet, small, cache):
    xet.serve("lab/set", small, xet="*/volume*__up.wav", lfs="*/volume*")
    download()
    assert audio_of(cache / "snapshots" / COMMIT) == audio_of(small)
    assert len(xet.audio_downloads()) == 6  # From git. An LFS file's bytes come from the CDN.
    assert sum(path.startswith("/cdn/") for path in xet.transfers) == 3


def test_a_file_that_the_listing_lacks_fails_its_row_alone(xet, small):
    (small / NAMES[-1]).unlink()
    result = vocaleval.run("vocalgrad", listener, data=DATA, partial=True)["vocalgrad"]
    assert (result.metrics["n_correct"], result.details["n_failed"]) == (11, 1)
    status, report = check()
    assert (status, report["missing"]) == (2, [NAMES[-1]])
    assert report["hashes_compared"] == 11


def test_an_incomplete_listing_hides_no_file(xet, small, tmp_path):
    hub_loader.download("lab/set", "metadata.csv", COMMIT)
    (small / NAMES[0]).rename(tmp_path / "aside")
    hub_listing.file_hashes("lab/set", COMMIT)
    (tmp_path / "aside").rename(small / NAMES[0])
    status, report = check()
    assert (status, report["missing"]) == (0, [])
    assert (report["hashes_checked"], report["hashes_compared"]) == (False, 11)
    assert NAMES[0] in report["hashes_skipped"]


def test_a_rate_limit_of_xet_storage_is_waited_out(xet, small, monkeypatch, caplog):
    monkeypatch.setattr(hub_loader, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(RATE_LIMIT_NOTICE, "quiet_until", 0)
    xet.storage_refusals = 6  # hf_xet gives up after its fifth retry.
    path = hub_loader.download("lab/set", NAMES[0], COMMIT)
    assert path.read_bytes() == (small / NAMES[0]).read_bytes()
    assert "rate limit was reached" in caplog.text


@pytest.mark.parametrize("status", [500, 502, 503, 504])
@pytest.mark.parametrize("refusals", ["refusals", "storage_refusals"])
def test_a_server_error_is_retried(xet, small, monkeypatch, refusals, status):
    monkeypatch.setattr(hub_loader, "_PAUSE_SECONDS", 0)
    xet.refusal_status = status
    setattr(xet, refusals, 8)  # More than either client's own retries.
    path = hub_loader.download("lab/set", NAMES[0], COMMIT)
    assert path.read_bytes() == (small / NAMES[0]).read_bytes()


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("suffix", ["/revision/main", f"/tree/{COMMIT}"])
def test_listing_a_repository_is_retried(xet, small, monkeypatch, suffix, status):
    monkeypatch.setattr(hub_loader, "_PAUSE_SECONDS", 0)
    xet.refusals, xet.refusal_status, xet.refused_suffix = 3, status, suffix
    assert hub_loader.list_files("lab/set", "main") == (COMMIT, sorted([*NAMES, "metadata.csv"]))
    assert xet.refusals == 0


def test_a_lasting_server_error_is_named(xet, small, monkeypatch):
    monkeypatch.setattr(hub_loader, "_PAUSE_SECONDS", 0)
    xet.refusals, xet.refusal_status = 1000, 503
    with pytest.raises(RunError, match=r"Could not fetch .*503.*try again"):
        hub_loader.download("lab/set", NAMES[0], COMMIT)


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


def test_check_says_when_a_new_download_differs_too(xet, small):
    xet.serve("lab/set", small)
    assert check()[0] == 0
    damage(small / NAMES[0])
    damage(hub_loader.download("lab/set", NAMES[0], COMMIT))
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
    download()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    xet.requests.clear()
    damage(cache / "snapshots" / COMMIT / NAMES[0])
    assert check()[1]["wrong_hash"] == [NAMES[0]]
    refused = cli("data", "check", "vocalgrad", "--data", DATA, "--repair")
    assert refused.exit_code == 2
    assert "where there is internet" in refused.stderr

    (cache / "trees" / f"{COMMIT}.json").unlink()
    shown = cli("data", "check", "vocalgrad", "--data", DATA)
    assert "Hashes were not checked. The listing of lab/set is not in the cache" in shown.stdout
    assert xet.requests == []


def test_a_cache_that_cannot_store_the_listing(xet, small, cache):
    cache.mkdir(parents=True)
    (cache / "trees").touch()  # Unlike a folder's permissions, this stops the superuser too.
    download()
    assert audio_of(cache / "snapshots" / COMMIT) == audio_of(small)
    damage(cache / "snapshots" / COMMIT / NAMES[0])
    assert check()[1]["wrong_hash"] == [NAMES[0]]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
def test_whoever_can_read_the_cached_files_can_read_the_listing(xet, small, cache):
    download()
    index = cache / "snapshots" / COMMIT / "metadata.csv"
    assert (cache / "trees" / f"{COMMIT}.json").stat().st_mode == index.stat().st_mode


def test_check_says_why_it_compared_no_hashes(xet, small):
    assert "A folder has no listing" in cli("data", "check", "vocalgrad", "--data", small).stdout
    assert check("--no-audio")[1]["hashes_checked"] is False
    assert xet.count("/tree/") == 0
    assert cli("data", "check", "vocalgrad", "--no-audio", "--repair").exit_code == 2


@pytest.mark.slow
def test_all_of_vocalgrad_takes_under_200_requests(xet, tmp_path):
    folder = write_release(tmp_path / "all", [r | {"duration_sec": "0.1"} for r in official_rows()])
    xet.serve("ynklab/vocalgrad", folder, "00e66e7aef76a453b3c98eeadd6c7ca7ced0cf78", xet="*.wav")
    assert "21,600 audio files" in cli("data", "download", "vocalgrad").stdout
    print({part: xet.count(part) for part in ("/resolve/", "/tree/", "/xet-read-token/")})
    assert len(xet.requests) < 200
    assert len(list((tmp_path / "hf/hub").rglob("*.wav"))) == 21_600

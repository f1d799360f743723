"""Downloads that are cut off."""

import random

import pytest
from web_server import Answer

from tablehaul.errors import TransientError
from tablehaul.fetch.source import fetch

pytestmark = pytest.mark.usefixtures("home")

OLD, NEW = (random.Random(seed).randbytes(1000) for seed in (1, 2))
TAG = {"ETag": '"1"'}
DATE = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}


def after_a_cut(web, first, *later):
    url = web.serve("/t.bin", first, *later)
    with pytest.raises(TransientError):
        fetch(url)
    return fetch(url).files[0].file.path.read_bytes()


@pytest.mark.parametrize("headers", [TAG, DATE])
def test_only_the_rest_is_fetched(web, headers):
    answers = Answer(OLD, headers=headers, cut_after=300), Answer(OLD, headers=headers)
    assert after_a_cut(web, *answers) == OLD
    assert (web.statuses, web.sent) == ([200, 206], [300, 700])
    fetch(web.url + "/t.bin")
    assert web.statuses[-1] == 304


def test_a_rest_that_comes_in_pieces(web):
    pieces = Answer(OLD, headers=TAG, longest_range=400)
    assert after_a_cut(web, Answer(OLD, headers=TAG, cut_after=300), pieces) == OLD
    assert web.sent == [300, 400, 300]


@pytest.mark.parametrize(
    "second",
    [
        Answer(NEW, headers={"ETag": '"2"'}),
        Answer(NEW, headers={"ETag": '"2"'}, honours_conditions=False),
        Answer(NEW, honours_conditions=False),
        Answer(NEW + b"longer", headers=TAG),
        Answer(NEW[:200], headers=TAG),
        Answer(NEW, headers=TAG, ranges=False),
    ],
    ids=["changed", "ignores If-Range", "no validator", "longer", "shorter", "no ranges"],
)
def test_two_versions_are_never_joined(web, second):
    assert after_a_cut(web, Answer(OLD, headers=TAG, cut_after=300), second) == second.body


@pytest.mark.parametrize("headers", [{}, {"ETag": 'W/"1"'}])
def test_without_a_strong_validator_it_starts_again(web, headers):
    first = Answer(OLD, headers=headers, cut_after=300)
    assert after_a_cut(web, first, Answer(NEW, headers=headers)) == NEW
    assert "Range" not in web.requests[1][1]


def test_connections_that_bring_much_use_up_no_retries(web):
    body = random.Random(3).randbytes(7 << 20)
    url = web.serve("/t.bin", Answer(body, headers=TAG, cut_after=1 << 20))
    assert fetch(url).files[0].file.path.read_bytes() == body
    assert web.sent == [1 << 20] * 7


def test_retries_and_later_runs_go_on_from_there(command, db, web):
    text = b"n,m\n" + b"".join(b"%d,1\n" % n for n in range(200))
    url = web.serve("/t.csv", Answer(text, headers=TAG, cut_after=300))
    command("ingest", url, status=1, TABLEHAUL_RETRIES="1")
    command("ingest", url, TABLEHAUL_RETRIES="1")
    assert web.sent == [300, 300, 300, len(text) - 900]
    assert db.one("select sum(n) from t") == sum(range(200))

"""The bounds on visitors' memory, with the limits made small."""

import numpy as np
import pytest

import mergescope
from mergescope import MergescopeError, limits
from pages.state import quotas, session, visitors
from pages.state.draft import Draft
from pages.state.sizes import footprint, size_of
from pages.state.visitors import Connection, Entry, UploadedFile, Visitor
from tests.analysis.explore.models import SAMPLES

SAMPLE = SAMPLES / "byte-level.json"


@pytest.fixture
def arrive(monkeypatch):
    monkeypatch.setattr(visitors, "_register", {})

    def arrived(connection=None, is_owner=False):
        visitor = Visitor({}, "", Draft(""), is_owner=is_owner)
        if connection:
            visitor.connections.add(connection)
        visitors.keep(visitor)
        return visitor

    return arrived


def add(visitor):
    return session.add_entry(visitor, Entry(mergescope.load(SAMPLE)))


def upload(visitor, size):
    with quotas.room_for_upload(visitor, size):
        visitor.uploads.setdefault("files", []).append(UploadedFile("id", "name", bytes(size)))


def test_tokenizers_are_bounded_and_the_absent_make_room(arrive, monkeypatch):
    size = footprint(mergescope.load(SAMPLE)) + 1000
    monkeypatch.setattr(limits, "MAX_VISITOR_BYTES", 2 * size)
    monkeypatch.setattr(limits, "MAX_SERVER_BYTES", 3 * size)
    leaving, staying = Connection(), Connection()
    first, second = arrive(leaving), arrive(staying)
    add(first)
    add(first)
    with pytest.raises(MergescopeError, match="a visitor's tokenizers, texts"):
        add(first)
    add(second)
    with pytest.raises(MergescopeError, match="memory is full"):
        add(second)
    first_id = first.id
    del first, leaving
    assert visitors.find(first_id)
    add(second)
    assert not visitors.find(first_id)


def test_closing_a_tokenizer_frees_its_room_even_if_a_result_held_it(arrive, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VISITOR_BYTES", footprint(mergescope.load(SAMPLE)) + 1000)
    visitor = arrive()
    label = add(visitor)
    quotas.keep_result(visitor, "check", visitor.entries[label].original, None)
    del visitor.entries[label]
    assert add(visitor) in visitor.entries


def test_texts_and_results_are_bounded_in_bytes(arrive, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VISITOR_BYTES", 100_000)
    monkeypatch.setattr(limits, "MAX_SERVER_BYTES", 150_000)
    connection = Connection()
    absent, visitor = arrive(), arrive(connection)
    absent.draft.set("a" * 40_000)
    quotas.keep_result(visitor, "first", None, [np.zeros(60_000, np.uint8)])
    assert visitors.find(absent.id)
    quotas.keep_result(visitor, "second", None, {"file": bytes(80_000)})
    assert list(visitor.results) == ["second"]
    assert not visitors.find(absent.id)
    with pytest.raises(MergescopeError, match="result was not kept"):
        quotas.keep_result(visitor, "third", None, "a" * 100_000)
    with pytest.raises(MergescopeError, match="text was not taken"):
        quotas.admit_text(visitor, 100_000)
    quotas.keep_result(arrive(is_owner=True), "large", None, bytes(200_000))


def test_a_result_counts_what_it_holds_but_not_the_sidebars_tokenizer():
    tokenizer = mergescope.load(SAMPLE)
    trace = tokenizer.trace("a b " * 10_000)
    assert 40_000 < size_of((tokenizer, trace), counted=[tokenizer]) < 1_000_000
    assert size_of(tokenizer, counted=[]) > 1_000_000


def test_uploads_are_bounded_with_those_under_way(arrive, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VISITOR_UPLOAD_BYTES", 100)
    monkeypatch.setattr(limits, "MAX_SERVER_UPLOAD_BYTES", 150)
    connection = Connection()
    first, second = arrive(connection), arrive(connection)
    upload(first, 50)
    with quotas.room_for_upload(first, 50):
        with pytest.raises(MergescopeError, match="Your uploads may add up"):
            upload(first, 1)
        with pytest.raises(MergescopeError, match="no room"):
            upload(second, 51)
    upload(second, 100)


def test_only_so_many_absent_visitors_are_kept_and_never_at_the_owners_cost(arrive, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ABSENT_VISITORS", 2)
    connection = Connection()
    owner, present = arrive(is_owner=True), arrive(connection)
    absent = [arrive() for _ in range(4)]
    assert visitors.everyone() == [owner, present, *absent[2:]]
    absent[2].last_seen -= limits.ABSENT_VISITOR_SECONDS + 1
    newcomer = arrive(connection)
    assert visitors.everyone() == [owner, present, absent[3], newcomer]

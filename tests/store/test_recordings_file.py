"""The file of a baseline's model calls."""

import msgspec
import pytest

from goldgate.files.versioned import NewerFormat
from goldgate.llm.replay import Replayer
from goldgate.llm.replay_requests import describe_request
from goldgate.records.errors import BadInput
from goldgate.records.replay import RecordedTrial
from goldgate.store.recordings import decode_recordings, encode_recordings, zstd


def record(reply=b"\xff\x00"):
    replayer = Replayer(timeout=9)
    for body in ({"model": "m", "messages": [{"role": "user"}] * 2, "n": 10**30}, "an upload"):
        replayer.end(replayer.begin("agent", describe_request("", body)), 200, reply)
    return [RecordedTrial(case="a", repeat=0, outcome="fail", calls=replayer.calls)]


def test_it_reads_as_it_was_written():
    trials = record()
    assert decode_recordings(encode_recordings(trials)) == trials


def test_damage_is_refused():
    content = encode_recordings(record())
    file = msgspec.msgpack.decode(zstd.decompress(content))
    wrong = [file | {"parts": []}, file | {"parts": [b"1"] * 9}, file | {"trials": [1]}, []]
    damaged = [b"", b"text", content[:-1], content[:40] + b"\0\1" + content[42:]]
    for each in damaged + [zstd.compress(msgspec.msgpack.encode(value)) for value in wrong]:
        with pytest.raises(BadInput, match="damaged"):
            decode_recordings(each)


def test_a_newer_format_is_refused():
    with pytest.raises(NewerFormat):
        decode_recordings(zstd.compress(msgspec.msgpack.encode({"format": 2})))


def test_its_size_is_limited_before_compression(monkeypatch):
    trials = record(b" " * 2**20)
    content = encode_recordings(trials)
    monkeypatch.setenv("GOLDGATE_MAX_RECORDINGS_MIB", "1")
    for work in (lambda: encode_recordings(trials), lambda: decode_recordings(content)):
        with pytest.raises(BadInput, match="GOLDGATE_MAX_RECORDINGS_MIB"):
            work()

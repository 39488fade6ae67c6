"""The published formats, read by code that shares nothing with the server."""

import hashlib
import json
import struct
import zlib
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from jsonschema import Draft202012Validator

SCHEMAS = Path(__file__).parents[2] / "schemas/json"
ENTRIES = [
    {"source": "cairn", "content": "rotated the certificate", "ts_utc": 1772703000, "mood": 1},
    {"source": "cairn", "raw": {"input": "ls"}, "event_type": "tool_call", "context": {"a": 1}},
]


def call(loom, path, body=None):
    data = None if body is None else json.dumps(body).encode()
    with build_opener(ProxyHandler({})).open(loom.url + path, data) as reply:
        return json.load(reply)


def validate(name, document):
    Draft202012Validator(json.loads((SCHEMAS / f"{name}.schema.json").read_text())).validate(
        document
    )


def test_real_replies_fit_the_json_schemas(loom):
    for entry in ENTRIES:
        validate("new-entry", entry)
    validate("receipt", call(loom, "/v1/entries", ENTRIES))
    call(loom, "/v1/weave", {})
    for entry in call(loom, "/v1/entries")["entries"]:
        validate("entry", entry)
    validate("thread-context", call(loom, "/v1/entries?level=1")["entries"][0]["context"])
    validate("lens-reply", call(loom, "/v1/entities/cairn/lens", {}))
    validate("anchor-reply", call(loom, "/v1/entities/cairn/anchor/load", {}))


def test_the_log_can_be_read_and_checked_from_its_documentation(loom):
    erased = call(loom, "/v1/entries", ENTRIES)["results"][1]["turn_id"]
    call(loom, "/v1/redact", {"turn_ids": [erased]})
    data = b"".join(path.read_bytes() for path in sorted(loom.home.glob("log/*.seg")))
    chain, bodies = bytes(32), []
    while data:
        length, seq, _synced, record_crc, head_crc = struct.unpack_from("<IQQII", data)
        record = data[28 : 28 + length]
        assert (zlib.crc32(data[:24]), zlib.crc32(record)) == (head_crc, record_crc)
        end = 36 + struct.unpack_from("<I", record, 32)[0]
        header, has_body, rest = record[36:end], record[end], record[end + 1 :]
        digest = hashlib.sha256(rest).digest() if has_body else rest
        chain = hashlib.sha256(chain + header + digest).digest()
        assert (record[:32], json.loads(header)["seq"]) == (chain, seq)
        bodies.append(json.loads(rest[16:]) if has_body else None)
        data = data[28 + length :]
    assert (bodies[0]["content"], bodies[1]) == (ENTRIES[0]["content"], None)
    assert bodies[-1]["context"]["redacted"] == [[2, 2]]
    assert call(loom, "/v1/status")["head"] == {"seq": len(bodies), "hash": chain.hex()}

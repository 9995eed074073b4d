import asyncio
import json
import runpy
from pathlib import Path

import vyre as vy

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "service.py"))


def test_requests_are_scanned_and_scored_under_load(capsys):
    async def session(server):
        async with await EXAMPLE["listen"](server, 0) as service:
            host, port = service.sockets[0].getsockname()
            reader, writer = await asyncio.open_connection(host, port)
            key = b"AKIA" + b"Q7XZ" * 4
            writer.write(b"this is the text of a letter\nid=" + key + b"\n" + b"a" * 70_000)
            replies = [json.loads(await reader.readline()) for _ in range(3)]
            writer.close()
            await EXAMPLE["load_test"](server, port, 100, 7)
        return host, replies

    served = {"secrets": vy.Scanner(EXAMPLE["SECRETS"].values()), "score": EXAMPLE["randomness"]}
    with vy.serve(served) as server:
        server.submit("secrets", b"AKIA is no key").result()
        host, (prose, leak, oversized) = asyncio.run(session(server))
    assert host == "127.0.0.1"
    assert prose["secrets"] == [] and prose["score"] < 0.1
    assert leak["secrets"] == [{"rule": "aws-key", "start": 3}] and leak["score"] > 0.9
    assert "at most" in oversized["error"]
    assert "100 requests from 7 clients" in capsys.readouterr().out
    assert server.stats.completed == 1 + 2 * 102

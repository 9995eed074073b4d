"""An asyncio service that scans each request for secrets, and scores it with a small model.

A request is a line of text, and its reply is a line of JSON. The service listens on loopback only.
With --load it tests itself instead: clients send requests as fast as they are answered.
"""

import argparse
import asyncio
import base64
import json
import random
import string
import time
from contextlib import suppress

import numpy as np

import vyre as vy

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 1 << 16
SECRETS = {
    "aws-key": r"\bAKIA[0-9A-Z]{16}\b",
    "github-token": r"\bghp_[0-9A-Za-z]{36}\b",
    "private-key": r"-----BEGIN [A-Z ]*PRIVATE KEY-----",
}


def log_frequencies(sample):
    counts = np.bincount(np.frombuffer(sample.encode(), np.uint8), minlength=256) + 0.1
    return np.log(counts / counts.sum())


# Naive Bayes on bytes: how much likelier each is in a random token than in this file's prose.
ALPHABET = string.ascii_letters + string.digits + "+/"
WEIGHTS = np.float32(log_frequencies(ALPHABET * 4) - log_frequencies(__doc__))


@vy.program
def randomness(text):
    """From 0 for prose to 1 for a random token."""
    return 1 / (1 + np.exp(-4 * WEIGHTS[text].mean()))


async def judge(server, request):
    text = np.frombuffer(request, np.uint8)
    jobs = [server.submit(name, text, timeout=5) for name in ("secrets", "score")]
    matches, score = await asyncio.gather(*map(asyncio.wrap_future, jobs))
    names = list(SECRETS)
    found = [{"rule": names[rule], "start": start} for rule, start, _ in matches.tolist()]
    return {"secrets": found, "score": round(float(score), 3)}


async def listen(server, port):
    # A full ring would make `submit` wait, and the event loop with it.
    room = asyncio.Semaphore(256)

    async def reply_to(reader):
        try:
            request = await reader.readline()
        except ValueError:
            return {"error": f"a request has at most {MAX_REQUEST_BYTES} bytes"}, False
        if not request:
            return None, False
        try:
            async with room:
                return await judge(server, request), True
        except vy.Error as error:
            return {"error": error.message}, True

    async def converse(reader, writer):
        with suppress(ConnectionError):
            goes_on = True
            while goes_on:
                reply, goes_on = await reply_to(reader)
                if reply:
                    writer.write(json.dumps(reply).encode() + b"\n")
                    await writer.drain()
        writer.close()

    return await asyncio.start_server(converse, HOST, port, limit=MAX_REQUEST_BYTES)


async def client(port, count, rng):
    """The latency of each request. One in ten holds a made-up key, which must be found."""
    reader, writer = await asyncio.open_connection(HOST, port)
    latencies = []
    for _ in range(count):
        words = rng.choices(__doc__.split(), k=rng.randrange(5, 200))
        if has_key := rng.random() < 0.1:
            words.append("AKIA" + base64.b32encode(rng.randbytes(10)).decode())
        began = time.perf_counter()
        writer.write(" ".join(words).encode() + b"\n")
        reply = json.loads(await reader.readline())
        latencies.append(time.perf_counter() - began)
        if "error" in reply or len(reply["secrets"]) != has_key:
            raise SystemExit(f"A wrong reply: {reply}")
    writer.close()
    await writer.wait_closed()
    return latencies


async def load_test(server, port, requests, clients):
    shares = [len(range(k, requests, clients)) for k in range(clients)]
    began = time.perf_counter()
    runs = await asyncio.gather(*(client(port, n, random.Random(k)) for k, n in enumerate(shares)))
    rate = requests / (time.perf_counter() - began)
    median, tail = np.percentile(np.concatenate(runs), [50, 99]) * 1e3
    print(f"{requests:,} requests from {clients} clients, all answered rightly")
    print(f"{rate:,.0f} a second; the median took {median:.2f} ms, and 99% under {tail:.2f} ms")
    print(server.stats)


async def run(server, options):
    async with await listen(server, options.port) as service:
        port = service.sockets[0].getsockname()[1]
        if options.load:
            await load_test(server, port, options.load, options.clients)
        else:
            print(f"Listening on {HOST}:{port}", flush=True)
            await service.serve_forever()


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="any free one by default")
    parser.add_argument("--load", type=positive, metavar="REQUESTS", help="run a load test")
    parser.add_argument("--clients", type=positive, default=32, help="of the load test")
    options = parser.parse_args()
    served = {"secrets": vy.Scanner(SECRETS.values()), "score": randomness}
    try:
        with vy.serve(served) as server:
            for name in served:  # The first job of each compiles it, so no request has to.
                server.submit(name, np.frombuffer(b"AKIA is no key\n", np.uint8)).result()
            asyncio.run(run(server, options))
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except (OSError, OverflowError) as error:
        raise SystemExit(f"Cannot serve on port {options.port}: {error}") from None


if __name__ == "__main__":
    main()

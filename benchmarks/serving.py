"""`coachable serve` on loopback: its latency under load, with a long queue, and under SIGKILL.

    python benchmarks/serving.py load|ranking|size|kill MODEL TABLE|FOLDER [--images DIR]

Reviewers are threads that send the page's requests. They answer up to ten questions at random, decide, and move on.
"""

import argparse
import csv
import http.client
import io
import json
import multiprocessing
import random
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np
import psutil

REVIEWERS = 10
QUESTIONS = 10
TARGET_MS = 50

# Servers are forked from a process that has done the imports, so that twenty restarts take seconds.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["coachable.cli", "coachable.review.web.server"])


class Client:
    def __init__(self, port):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)

    def raw(self, path, body=None):
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self.connection.request(method, f"/api/v1/{path}", content, {"Content-Type": "application/json"})
        response = self.connection.getresponse()
        content = response.read()
        assert response.status == 200, content
        return content

    def __call__(self, path, body=None):
        return json.loads(self.raw(path, body))


class Reviewer:
    def __init__(self, name, pause):
        self.name, self.pause, self.random = name, pause, random.Random(name)
        self.milliseconds, self.acknowledged = [], []

    def work(self, port, until):
        client = Client(port)
        model = client("model")
        concepts = {concept["name"]: concept for concept in model["concepts"]}
        while time.perf_counter() < until:
            review = open_next(client, self.name, model)
            while review["question"] and len(review["answers"]) < QUESTIONS and time.perf_counter() < until:
                time.sleep(self.random.uniform(0, 2 * self.pause))
                review = self.answer(client, review, concepts[review["question"]["concept"]])
            turn = {"reviewer": self.name, "revision": review["revision"]}
            client(f"cases/{review['number']}/decision", turn | {"label": review["prediction"]["label"]})

    def answer(self, client, review, concept):
        value = self.random.choice(concept["values"] or [round(concept["mean"], 3)])
        body = {"reviewer": self.name, "revision": review["revision"], "concept": concept["name"], "value": value}
        start = time.perf_counter()
        review = client(f"cases/{review['number']}/answers", body)
        self.milliseconds.append(1000 * (time.perf_counter() - start))
        self.acknowledged.append((review["id"], self.name, concept["name"], str(value)))
        return review


def open_next(client, reviewer, model):
    number = client("next", {"reviewer": reviewer})["number"]
    assert number, "The queue has run out. Give more cases."
    review = client(f"cases/{number}?reviewer={reviewer}")
    client(f"cases/{number}/claim", {"reviewer": reviewer})
    client(f"cases?reviewer={reviewer}")
    if model["input_kind"] == "image":
        client.raw(f"cases/{number}/image")
    return review


def serve(arguments):
    from coachable.cli import main

    main(["serve", *map(str, arguments)])


@contextmanager
def serving(*arguments):
    """Yields the port and the process, once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = processes.Process(target=serve, args=[[*arguments, "--port", port]])
    process.start()
    try:
        while True:
            assert process.is_alive()
            with suppress(ConnectionError):
                Client(port)("model")
                break
            time.sleep(0.02)
        yield port, process
    finally:
        process.kill()
        process.join()


def wait_until_ranked(port):
    while Client(port)("cases?limit=0")["progress"]["unranked"]:
        time.sleep(0.2)


def under_load(port, seconds, pause):
    reviewers, until = [Reviewer(f"reviewer-{i}", pause) for i in range(REVIEWERS)], time.perf_counter() + seconds
    with ThreadPoolExecutor(REVIEWERS) as pool:
        list(pool.map(lambda reviewer: reviewer.work(port, until), reviewers))
    return [taken for reviewer in reviewers for taken in reviewer.milliseconds]


def report(title, taken):
    median, p95 = np.percentile(taken, [50, 95])
    verdict = "meets" if p95 < TARGET_MS else "MISSES"
    print(f"{title}: {len(taken):,} answers, median {median:.1f} ms, p95 {p95:.1f} ms, {verdict} {TARGET_MS} ms")


def megabytes(process):
    return round(psutil.Process(process.pid).memory_info().rss / 1e6)


def load(options, scratch):
    with serving(options.model, *options.cases, "--store", scratch) as (port, process):
        wait_until_ranked(port)
        Client(port)("examples")  # As a page does. They are prepared once, while the server starts.
        report("A pause of 0.5 s before an answer", under_load(port, options.seconds / 2, 0.5))
        taken, memory = [], []
        for _ in range(5):
            taken += under_load(port, options.seconds / 5, 0)
            memory.append(megabytes(process))
        report("No pause", taken)
        print(f"Resident MB after each fifth of those: {memory}")


def many_images(options, scratch, cases):
    """Copies of the given folder's images. A case is its content, so each ends in a number that decoders pass over."""
    (folder := scratch / str(cases)).mkdir()
    for number, file in enumerate(islice(cycle(sorted(Path(options.source).iterdir())), cases)):
        (folder / f"{number}{file.suffix}").write_bytes(file.read_bytes() + str(number).encode())
    return folder


def ranking(options, scratch):
    with serving(options.model, many_images(options, scratch, 100_000), "--store", scratch / "store") as (port, _):
        report("While it ranks, with a pause of 0.5 s", under_load(port, options.seconds, 0.5))
        print(f"Not yet ranked: {Client(port)('cases?limit=0')['progress']['unranked']:,}")


def size(options, scratch):
    with serving(options.model, "--store", scratch / "warm-up"):
        pass
    for cases in (100, 100_000):
        folder = many_images(options, scratch, cases)
        store, start = ["--store", scratch / f"store-{cases}"], time.perf_counter()
        with serving(options.model, folder, *store) as (port, process):
            print(f"{cases:,} cases: the first start takes {time.perf_counter() - start:.2f} s after the imports")
            wait_until_ranked(port)
            print(f"Ranked after {time.perf_counter() - start:.0f} s, with {megabytes(process)} MB resident")
        start = time.perf_counter()
        with serving(options.model, *store) as (port, process):
            print(f"A restart takes {time.perf_counter() - start:.2f} s, with {megabytes(process)} MB resident")
            client, taken = Client(port), []
            for visit in range(50):
                start = time.perf_counter()
                open_next(client, f"visitor-{visit}", client("model"))
                taken.append(1000 * (time.perf_counter() - start))
            print(f"Opening the queue and its first case takes a median of {np.median(taken):.1f} ms")


def kill(options, scratch):
    reviewers, chance = [Reviewer(f"reviewer-{i}", 0) for i in range(REVIEWERS)], random.Random(0)
    for kills in count():
        with serving(options.model, *(options.cases if kills == 0 else []), "--store", scratch) as (port, process):
            rows = csv.DictReader(io.StringIO(Client(port).raw("log.csv").decode()))
            stored = [(r["id"], r["reviewer"], r["name"], r["value"]) for r in rows if r["action"] == "answer"]
            acknowledged = {answer for reviewer in reviewers for answer in reviewer.acknowledged}
            lost, twice = len(acknowledged - set(stored)), len(stored) - len(set(stored))
            if kills == 20 or lost or twice:
                print(f"{kills} kills, {len(acknowledged):,} acknowledged answers, {lost} lost, {twice} stored twice")
                raise SystemExit(bool(lost or twice))
            with ThreadPoolExecutor(REVIEWERS) as pool:
                work = [pool.submit(reviewer.work, port, float("inf")) for reviewer in reviewers]
                time.sleep(chance.uniform(0.5, 1.5))
                process.kill()
            for ended in work:
                with suppress(ConnectionError, http.client.HTTPException):
                    ended.result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=["load", "ranking", "size", "kill"])
    parser.add_argument("model")
    parser.add_argument("source")
    parser.add_argument("--images")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--scratch", help="A folder on the disk to be measured. By default, the temporary folder.")
    options = parser.parse_args()
    options.cases = [options.source, *(["--images", options.images] if options.images else [])]
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        {"load": load, "ranking": ranking, "size": size, "kill": kill}[options.benchmark](options, Path(scratch))

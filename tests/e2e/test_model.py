"""Random requests, changes at the origin, purges and restarts, checked against a model.

A body states which resource, version, variant and user it was made for. Each client follows its own
seeded plan; how the plans interleave is left to the machine, and the rules hold for any order."""

import collections
import concurrent.futures
import dataclasses
import random
import threading
import time

import pytest

from harness import Reply, noise

pytestmark = pytest.mark.threaded

ROUNDS, CLIENTS, STEPS = 4, 4, 60
LANGUAGES, USERS = ["en", "de", "fr"], ["ann", "bob", None]
CHANGING = threading.Lock()
KINDS = {
    "public": {"cache_control": "max-age=3600"},
    "varied": {"cache_control": "max-age=3600", "vary": "Accept-Language"},
    "validated": {"cache_control": "max-age=0", "vary": "Accept-Language"},
    "lenient": {"cache_control": "max-age=0, stale-while-revalidate=3600"},
    "private": {"cache_control": "private, max-age=3600"},
    "by-cookie": {"cache_control": "max-age=3600", "vary": "Cookie"},
    "by-login": {"cache_control": "max-age=3600"},
}


@dataclasses.dataclass
class Resource:
    kind: str
    size: int
    url: str = ""
    version: int = 0
    purged: set = dataclasses.field(default_factory=lambda: {0})  # versions current at a purge
    invalidated: set = dataclasses.field(default_factory=set)  # the same, forgotten in a crash

    def oldest_allowed(self):
        return self.version if self.kind == "validated" else max(self.purged | self.invalidated)

    def body(self, version, language, user):
        language = language if self.kind in ("varied", "validated") else None
        user = user if self.kind in ("private", "by-cookie", "by-login") else None
        label = f"{version} {self.url} {language} {user} ".encode()
        return label + noise(self.size, label)

    def __call__(self, request):
        if request.method == "POST":
            return Reply(status=204)
        user = request["Authorization"] or request["Cookie"]
        version = self.version
        body = self.body(version, request["Accept-Language"], user)
        fields = {"etag": f'"{hash(body)}"', "x_version": version, **KINDS[self.kind],
                  "set_cookie": request["X-Ticket"]}
        if request["If-None-Match"] == fields["etag"]:
            return [dawdle, Reply(status=304, **fields)]
        return [dawdle, Reply(body, chunked=version % 2, **fields).interrupted(dawdle, 10)]


def dawdle(request):
    """Widens the moments in which a purge can meet a fetch."""
    time.sleep(0.002)


def fetch(client, resource, chance):
    language, user = chance.choice(LANGUAGES), chance.choice(USERS)
    ticket = f"ticket={chance.random()}" if chance.random() < 0.3 else None
    identity = "authorization" if resource.kind == "by-login" else "cookie"
    oldest = resource.oldest_allowed()
    response = client.get(resource.url, accept_language=language, x_ticket=ticket,
                          cache_control=chance.choice([None] * 9 + ["no-cache"]),
                          **{identity: user})
    assert response.status == 200
    version = int(response["X-Version"])
    assert version >= oldest, f"{resource.url} is from before a purge"
    assert response.body == resource.body(version, language, user)
    assert response["Set-Cookie"] in (None, ticket)
    return response.outcome


def change(larder, client, resource, resources, chance):
    with CHANGING:
        resource.version += 1
    folder = resource.url.rpartition("/")[0] + "/"
    how = chance.choice(["silently", "post", "url", "url", "prefix", "all"])
    scope = {"prefix": folder, "all": ""}.get(how, resource.url)
    before = [(each, each.version) for each in resources if each.url.startswith(scope)]
    if how == "post":
        assert client.get(resource.url, "POST").status == 204
        resource.invalidated.add(before[0][1])
    elif how != "silently":
        larder.purge(**{how: scope or "true"})
        for each, version in before:
            each.purged.add(version)
    return how


def follow_plan(larder, resources, seed):
    chance, client = random.Random(seed), larder.connect()
    done = []
    for _ in range(STEPS):
        resource = chance.choice(resources)
        done.append(change(larder, client, resource, resources, chance) if chance.random() < 0.12
                    else fetch(client, resource, chance))
    return done


@pytest.mark.parametrize("seed", range(3))
def test_no_client_gets_what_is_not_its_due(start, origin, seed):
    larder, chance = start(threads=4), random.Random(seed)
    resources = [Resource(kind, size) for kind in KINDS for size in (100, 100_000)]
    for resource in resources:
        resource.url = origin.serve(resource, path=f"/{resource.kind}/{resource.size}.bin")
    done = collections.Counter()
    for number in range(ROUNDS):
        focus = chance.sample(resources, 6)  # few enough for clients to meet
        with concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
            for plan in [pool.submit(follow_plan, larder, focus, chance.random())
                         for _ in range(CLIENTS)]:
                done.update(plan.result())
        if number % 2:
            larder.restart()
        else:
            larder.kill()
            larder.start()
            for resource in resources:
                resource.invalidated.clear()
        for resource in resources:
            done[fetch(larder.connect(), resource, chance)] += 1
    assert done["hit"] > 100 and {"stale", "vary-miss", "post", "prefix"} <= done.keys()

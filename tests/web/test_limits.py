"""Keys, the port, and each limit on a call."""

import json
import logging

import pytest

from harness.brokers import until
from tests.web.conftest import SPORTS, answer, refusal, request
from textsift.config.loading import load_settings
from textsift.config.settings import ApiSettings
from textsift.daemon.web import listener
from textsift.daemon.web.keys import Keys
from textsift.daemon.web.processor import LANE
from textsift.errors import UsageError


@pytest.fixture
def keys(tmp_path):
    (tmp_path / "keys").write_bytes(b"\xef\xbb\xbf# the shop\r\nshop-key \r\n\r\na+b/c=\r\n")
    (tmp_path / "feedback-keys").write_text("moderator-key")
    return {"keys_file": tmp_path / "keys", "feedback_keys_file": tmp_path / "feedback-keys"}


def test_a_key_is_taken_in_three_ways_and_never_logged(start, keys, caplog):
    caplog.set_level(logging.DEBUG)
    api = start(**keys)
    for shown in [
        {"headers": {"Authorization": "Bearer shop-key"}},
        {"headers": {"X-Goog-Api-Key": "shop-key"}},
        {"params": {"alt": "json", "key": "a+b/c="}, "headers": {"Authorization": "Bearer a-token-for-google"}},
    ]:
        assert api.classify(SPORTS, **shown).is_success
    for wrong in ("", "shop-ke", "shop-key2", "# the shop", "moderator-key", "钥匙"):
        response = api.classify(SPORTS, params={"key": wrong})
        assert refusal(response) == (401, "invalid_api_key") and "-ke" not in response.text
    assert api.client.post("/v1/moderations", json={"input": ""}).status_code == 401
    assert api.client.post("/v1alpha1/comments:analyze").json()["error"]["status"] == "UNAUTHENTICATED"
    assert api.client.get("/openapi.json").is_success
    assert not any("shop-ke" in r.getMessage() for r in caplog.records if not r.name.startswith("http"))


@pytest.mark.parametrize("keyed", [False, True])
def test_the_description_says_where_a_key_goes_and_no_page_loads_outside_scripts(start, keys, keyed):
    client = start(**keys if keyed else {}).client
    description = client.get("/openapi.json").json()
    ways = [{name: []} for name in description["components"]["securitySchemes"]]
    assert len(ways) == 3
    assert [methods["post"]["security"] for methods in description["paths"].values()] == [ways if keyed else []] * 3
    assert refusal(client.get("/docs")) == refusal(client.get("/redoc")) == (404, "not_found")


def test_keys_are_read_again_and_a_broken_file_changes_nothing(keys, caplog):
    now = [0.0]
    ring = Keys(ApiSettings(**keys), lambda: now[0])

    def allowed():
        now[0] += 1
        return [key for key in (b"shop-key", b"new") if ring.allow_verdicts([key])]

    assert ring.allow_feedback([b"moderator-key"]) and not ring.allow_feedback([b"shop-key"])
    keys["keys_file"].write_text("new")
    assert allowed() == [b"new"]
    keys["keys_file"].unlink()
    assert allowed() == allowed() == [b"new"] and caplog.text.count("stay as they were") == 1
    keys["keys_file"].write_text("# all revoked")
    assert allowed() == []


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"# none", "has no keys"),
        (b"a\nsecret # shop", "line 2"),
        (b"moderator-key", "keys of its own"),
        (b"\xff", "UTF-8"),
    ],
)
def test_a_wrong_key_file_is_refused_with_no_key_quoted(keys, content, problem):
    keys["keys_file"].write_bytes(content)
    with pytest.raises(UsageError, match=problem) as raised:
        listener.bind(ApiSettings(port=0, **keys))
    assert "secret" not in str(raised.value) and "moderator-key" not in str(raised.value)


def test_the_api_is_off_and_any_host_but_loopback_needs_keys(keys, tmp_path):
    assert (load_settings(None).api.port, load_settings(None).api.host) == (None, "127.0.0.1")
    for host in ("0.0.0.0", "::"):
        with pytest.raises(UsageError, match="allow_without_keys"):
            listener.bind(ApiSettings(host=host, port=0, feedback_keys_file=keys["feedback_keys_file"]))
    (tmp_path / "c.toml").write_text('[api]\nhost = "0.0.0.0"\nport = 0\nkeys_file = "keys"')
    for settings in (
        load_settings(tmp_path / "c.toml").api,
        ApiSettings(host="0.0.0.0", port=0, allow_without_keys=True),
    ):
        listener.bind(settings).close()  # it never listens


def test_a_second_host_of_workers_cannot_join_the_port():
    with listener.bind(ApiSettings(port=0), shared=True) as first:
        first.listen()
        with pytest.raises(UsageError, match="cannot serve the API"):
            listener.reserve(ApiSettings(port=first.getsockname()[1]))


def test_a_large_body_is_refused_before_it_is_sent_and_when_it_has_no_length(start):
    api = start(max_body_bytes=1000)
    assert refusal(answer(api.connect(request(b" " * 1001)[:-1001]))) == (413, "body_too_large")
    assert refusal(api.client.post("/v1/classify", content=iter([b" " * 600] * 2))) == (413, "body_too_large")
    assert refusal(api.client.post("/v1/classify", content=b" " * 5_000_000)) == (413, "body_too_large")
    assert api.client.post("/v1/classify", content=b'{"posts": []}'.ljust(1000)).json() == {"verdicts": []}
    assert refusal(api.classify(SPORTS, headers={"Content-Encoding": "gzip"})) == (415, "compressed_body")


def test_large_bodies_are_bounded_together_and_small_ones_still_pass(start):
    api, large = start(max_body_bytes=20_000, request_seconds=60), b'{"posts": []}'.ljust(20_000)
    unfinished = [api.connect(request(large)[:-1]) for _ in range(16)]
    assert api.classify(SPORTS).is_success
    assert refusal(api.client.post("/v1/classify", content=large)) == (429, "queue_full")
    unfinished[0].sendall(b" ")
    assert answer(unfinished[0]).is_success and api.client.post("/v1/classify", content=large).is_success


def test_a_slow_or_broken_request_is_told_so_and_closed(start):
    api, patient = start(request_seconds=0.3), start()
    cases = [
        (api.connect(request()[:30]), (408, "request_timeout")),
        (api.connect(request()[:-5]), (408, "request_timeout")),
        (patient.connect(b"\x16\x03\x01\x02\x00"), (400, "invalid_http")),
        (patient.connect(request(headers=b"Cookie: " + b"a" * 40_000 + b"\r\n")), (431, "head_too_large")),
    ]
    for connection, expected in cases:
        assert refusal(answer(connection)) == expected and connection.recv(1) == b""
    assert api.connect().recv(1) == b""


def test_a_call_may_wait_longer_for_the_models_than_it_has_to_arrive(start, gate):
    api = start(request_seconds=0.3)
    waiting = api.connect(request())
    until(lambda: gate.batches)
    refused = api.connect(request(b" " * 2_000_000)[:200])  # its body never ends, so it is closed after its answer
    assert answer(refused).status_code == 413 and refused.recv(1) == b""
    gate.set()
    assert answer(waiting).is_success


def test_an_offer_of_http_2_is_declined_and_the_call_is_served(start):
    offer = request(headers=b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAE\r\n")
    connection = start().connect()
    for _ in range(2):
        connection.sendall(offer)
        assert len(answer(connection).json()["verdicts"]) == 1


def test_a_connection_too_many_is_told_so(start):
    api = start(max_connections=2)
    kept = [api.connect(request()) for _ in range(2)]
    assert all(answer(connection).is_success for connection in kept)
    assert refusal(api.classify(SPORTS)) == (429, "too_many_connections")
    kept[0].close()
    until(lambda: api.classify(SPORTS).is_success)


def test_a_full_queue_answers_429_in_each_shape_and_recovers(start, gate):
    api = start(queue_characters=100)
    waiting = api.connect(request(json.dumps({"posts": [{"text": "goal " * 20}]}).encode()))
    until(lambda: api.queue.load(LANE) >= 1)
    ours, googles = api.classify(SPORTS), api.client.post("/v1alpha1/comments:analyze", json={})
    assert refusal(ours) == (429, "queue_full") and googles.json()["error"]["status"] == "RESOURCE_EXHAUSTED"
    assert ours.headers["retry-after"] == googles.headers["retry-after"] == "1"
    gate.set()
    assert answer(waiting).is_success and api.classify(SPORTS).is_success


def batch(posts, text="goal " * 20):
    return json.dumps({"posts": [{"text": text}] * posts}).encode()


@pytest.mark.parametrize("keyed", [False, True], ids=["one address", "two keys"])
def test_one_caller_with_large_batches_leaves_the_others_their_share(start, gate, keys, keyed):
    api, shop = start(**keys if keyed else {}), b"Authorization: Bearer shop-key\r\n"
    floods = [api.connect(request(batch(100), shop)) for _ in range(4)]
    until(lambda: api.queue.load(LANE) >= 1)
    assert refusal(answer(api.connect(request(batch(100), shop)))) == (429, "queue_full")
    other = request(batch(12, "coach " * 16), b"Authorization: Bearer a+b/c=\r\n") if keyed else request(headers=shop)
    waiting = api.connect(other)
    until(lambda: api.queue.load(LANE) > 1, 10)
    gate.set()
    assert all(answer(connection).is_success for connection in (waiting, *floods))
    # It ran right after the batch that was in work, and not behind the other three.
    assert gate.batches[1][0] == ("coach " * 16 if keyed else "goal")


def test_one_callers_large_bodies_leave_room_for_anothers(start, keys):
    api, large = start(max_body_bytes=20_000, request_seconds=60, **keys), b'{"posts": []}'.ljust(20_000)
    for _ in range(16):
        api.connect(request(large, path=b"/v1/classify?key=shop-key")[:-1])
    assert api.classify(SPORTS, params={"key": "shop-key"}).is_success
    statuses = [api.client.post("/v1/classify", content=large, params={"key": k}) for k in ("shop-key", "a+b/c=")]
    assert [response.status_code for response in statuses] == [429, 200]

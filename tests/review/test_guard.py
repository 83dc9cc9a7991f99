"""Who is let in. The app is called in this process: no request here reaches a socket."""

import pytest

from coachable.review.web.guard import Access
from tests.review.setups import toy_folder

TOKEN = "0123456789abcdef"
ROOT = "http://127.0.0.1:8000"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": ROOT, "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "localhost", "Origin": "https://localhost:8443"}, 200),  # A proxy has dropped the port.
        ({"Host": "localhost:8000", "Origin": "https://localhost:8443"}, 403),
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example:8000"}, 403),
        ({"Host": "192.0.2.1:8000"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:8001"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
    ids=str,
)
def test_foreign_hosts_and_origins_are_refused(serve, tmp_path, headers, status):
    client = serve(toy_folder(tmp_path))
    assert client.get("model", headers=headers).status_code == status
    assert client.post("next", json={"reviewer": "ann"}, headers=headers).status_code == status


def test_with_a_token_every_route_needs_it(serve, tmp_path):
    client = serve(toy_folder(tmp_path), access=Access.of("0.0.0.0", ["Review.example"], TOKEN))
    for path, methods in client.get(f"{ROOT}/openapi.json").json()["paths"].items():
        for method in methods:
            for headers in ({}, {"Authorization": f"Bearer {TOKEN}0"}):
                assert client.request(method, ROOT + path.format(number=1), headers=headers).status_code == 401
    for host, status in (("review.example", 200), ("192.0.2.1:8000", 200), ("other.example", 403)):
        assert client.get("model", headers={"Authorization": f"Bearer {TOKEN}", "Host": host}).status_code == status


def test_no_other_file_is_served_and_no_long_body_is_read(serve, tmp_path):
    client = serve(toy_folder(tmp_path))
    assert "default-src 'self'" in client.get(f"{ROOT}/").headers["content-security-policy"]
    paths = ("static/app.js", "static/%2e%2e/api.py", f"static/{tmp_path}/table.csv", "table.csv", "docs")
    assert [client.get(f"{ROOT}/{path}").status_code for path in paths] == [200, 404, 404, 404, 404]
    assert client.post("next", json={"reviewer": "a" * 70_000}).status_code == 413


@pytest.mark.parametrize("options", [["--host", "0.0.0.0"], ["--allow-host", "review.example"]])
def test_the_command_goes_beyond_loopback_only_with_a_token(cli, monkeypatch, options):
    monkeypatch.setattr("coachable.review.web.server.listen", lambda *_: pytest.fail("It must not listen."))
    for token, message in (("", "needs a token"), ("short", "at least 16 characters")):
        monkeypatch.setenv("COACHABLE_TOKEN", token)
        result = cli("serve", "model", *options)
        assert result.status == 2 and message in result.err

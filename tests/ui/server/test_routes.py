"""Signed routes, the login and request filtering, over HTTP."""

import httpx
import pytest

from ui.server.signed_urls import SIGN_OUT_URL, STATIC_URL

CREDENTIALS = {"username": "storybook", "password": "open sesame"}


def create_signed_urls(app, photo, visitor_key=""):
    """Return a picture URL, a download URL and an upload URL."""
    context = app.app_state.create_context(visitor_key, "")
    file_id, path = context.temporary_files.reserve("book.txt")
    path.write_text("text")
    return (
        context.get_picture_url(context.library.pictures.add_photo(photo)),
        context.url_signer.sign_url("download", context.owner_id, file_id),
        context.url_signer.sign_url("upload", context.owner_id),
    )


def test_signed_urls_return_401_before_login_and_after_sign_out(launch_app, gps_photo):
    app = launch_app(password="open sesame")
    picture_url, download_url, upload_url = create_signed_urls(app, gps_photo)

    def get_statuses(client):
        responses = [client.get(picture_url), client.get(download_url)]
        responses += [client.post(upload_url, content=b"x"), client.get("gradio_api/login_check")]
        return {response.status_code for response in responses}

    with httpx.Client(base_url=app.local_url) as client:
        assert get_statuses(client) == {401}
        cookies = dict(client.post("login", data=CREDENTIALS).cookies)
        assert get_statuses(client) == {200}
        assert "Cookie" in client.get(picture_url).headers["vary"]
        assert "auth_required" in client.get(SIGN_OUT_URL, follow_redirects=True).text
    with httpx.Client(base_url=app.local_url, cookies=cookies) as client:
        assert get_statuses(client) == {401}


def test_login_page_shows_escaped_username(launch_app):
    app = launch_app(username="<mia>", password="open sesame")
    response = httpx.get(f"{app.local_url}config")
    assert "<b>&lt;mia&gt;</b>" in response.json()["detail"]["auth_message"]


def test_token_is_rejected_if_altered_or_used_on_another_route(launch_app, gps_photo, visitor_key):
    app = launch_app(hosted=True)
    url = app.local_url + create_signed_urls(app, gps_photo, visitor_key)[0]
    assert httpx.get(url).status_code == 200
    assert httpx.get(f"{url.rpartition('.')[0]}.{'A' * 27}").status_code == 404
    assert httpx.get(url.replace("/picture/", "/download/")).status_code == 404


def test_local_app_rejects_other_sites_and_hosts(launch_app):
    app = launch_app()

    def get_status(**headers):
        url = f"{app.local_url}gradio_api/api/list_books"
        return httpx.post(url, json={"data": []}, headers=headers).status_code

    assert get_status() == 200
    assert get_status(host="rebound.example") == 403
    assert get_status(origin="http://localhost:1") == 403
    assert get_status(**{"sec-fetch-site": "cross-site"}) == 403
    assert httpx.get(app.local_url).headers["x-frame-options"] == "SAMEORIGIN"


def test_gradio_file_route_is_disabled(launch_app, gps_photo):
    assert httpx.get(f"{launch_app().local_url}gradio_api/file={gps_photo}").status_code == 403


@pytest.mark.parametrize("is_chunked", [False, True])
def test_oversized_call_is_rejected(launch_app, is_chunked):
    body = b" " * 2_000_001
    response = httpx.post(
        f"{launch_app().local_url}gradio_api/api/list_books",
        content=iter([body]) if is_chunked else body,
    )
    assert response.status_code == 413


def test_static_route_serves_assets_but_not_templates(launch_app):
    base_url = launch_app().local_url + STATIC_URL
    headers = httpx.get(f"{base_url}/icon.svg").headers
    assert (headers["content-type"], headers["cache-control"]) == ("image/svg+xml", "no-cache")
    assert httpx.get(f"{base_url}/templates/book.html").status_code == 404


def test_unused_uploads_are_evicted_and_do_not_fill_quota(launch_app, gps_photo, visitor_key):
    app = launch_app(hosted=True, visitor_megabytes=5)
    url = app.local_url + create_signed_urls(app, gps_photo, visitor_key)[2]
    file_ids = [httpx.post(url, content=bytes(3_000_000)).json()["file_id"] for _ in range(3)]
    (upload_directory,) = app.app_state.settings.home.rglob("*.upload")
    assert upload_directory.name.startswith(file_ids[-1])
    assert "limit is 5 MB" in httpx.post(url, content=bytes(6_000_000)).json()["error"]

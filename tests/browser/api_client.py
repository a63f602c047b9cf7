"""Sends the page's own requests over HTTP, without a browser."""

import json
import secrets
import ssl

import httpx

from ui.screens.new_book import BookChoices

# Loading the default certificates would dominate the cost of each request.
_SSL_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Visitor:
    def __init__(self, url, key=None):
        self.url, self.key = url, key or secrets.token_hex(16)
        config = self.send("GET", "config").json()
        self.action_components = {
            name: component["id"]
            for component in config["components"]
            for name in component["props"].get("server_fns", [])
        }
        self.job_listeners = {
            listener["api_name"].removeprefix("ui_"): listener
            for listener in config["dependencies"]
            if listener["api_name"].startswith("ui_")
        }

    def send(self, method, path, **options):
        return httpx.request(method, self.url + path, timeout=60, verify=_SSL_CONTEXT, **options)

    def call(self, handler_name, /, **arguments):
        """Return an action's response, or the last response of a job."""
        request = {"arguments": arguments, "visitor_key": self.key, "tab_id": "1"}
        if handler_name in self.job_listeners:
            responses = self._run_job(handler_name, {**request, "job_id": secrets.token_hex(8)})
            return responses[-1] if responses else {"error": None}
        component_id = self.action_components[handler_name]
        body = {"component_id": component_id, "fn_name": handler_name, "session_hash": self.key}
        path = "gradio_api/component_server/"
        return self.send("POST", path, json={**body, "data": request}).json()

    def write_book(self, photo, **choices):
        return self.call("write_book", photos=[photo], cast_names=[], choices=choices)

    def add_example_photo(self):
        return self.call("add_example", name="wildlife-park")["photos"][0]

    def upload_file(self, path):
        upload_url = self.call("get_app_status")["upload_url"]
        response = self.send("POST", f"{upload_url}?name={path.name}", content=path.read_bytes())
        return response.json()["file_id"]

    def _run_job(self, handler_name, request):
        body = {"fn_index": self.job_listeners[handler_name]["id"], "session_hash": self.key}
        if handler_name == "write_book":
            choices = BookChoices(**request["arguments"].pop("choices"))
            body["data"] = [request, *choices.model_dump().values()]
        else:
            body |= {"data": [], "event_data": request}
        self.send("POST", "gradio_api/queue/join", json=body).raise_for_status()
        stream = self.send("GET", f"gradio_api/queue/data?session_hash={self.key}")
        messages = [json.loads(line.removeprefix("data: ")) for line in stream.iter_lines() if line]
        (result,) = (message for message in messages if message["msg"] == "process_completed")
        return result["output"]["data"][0]["responses"]

"""Fake models, for fast tests of the code that calls them."""

import re
import time

from PIL import Image

from storybook.jobs.context import raise_if_cancelled
from storybook.writer.engine import WriterInfo


class FakeEngine:
    """Streams the replies in `script` first. An exception in a reply is raised at its position."""

    def __init__(self, script=(), delay=0):
        self.info = WriterInfo("fake", "in a test")
        self.script = list(script)
        self.delay = delay
        self.requests = []
        self.occasion = ""

    def prefill(self, messages):
        pass

    def classify_occasion(self, image_paths):
        return self.occasion

    def generate_stream(self, messages, sampling):
        self.requests.append(messages)
        reply = (
            self.script.pop(0) if self.script else self._create_default_reply(messages, sampling)
        )
        for part in reply if isinstance(reply, tuple) else [reply]:
            if isinstance(part, BaseException):
                raise part
            for chunk in re.findall(r"\s*\S+", part):
                raise_if_cancelled()
                time.sleep(self.delay)
                yield chunk

    def _create_default_reply(self, messages, sampling):
        prompt = messages[-1].parts[-1]
        if "what this picture shows" in prompt:
            return f"A view of {messages[-1].parts[0].stem[:6]}."
        if len(messages) == 1:
            return f"Tale {sampling.seed}"
        return f"We came to stop {sampling.seed}. There we counted {sampling.seed + 1} birds."


class FakeIllustrator:
    name = "fake"

    def __init__(self):
        self.requests = []
        self.failures = []

    def draw(self, request):
        self.requests.append(request)
        if self.failures:
            raise self.failures.pop(0)
        return Image.new("RGB", (64, 64), tuple(request.seed.to_bytes(4)[1:]))

"""A fake teacher whose replies come from a callback."""

from storybook.writer.engine import WriterInfo
from train.inference import cached_engine


class CallbackEngine:
    """Replies with `respond(text)`, where `text` is the last message's text."""

    info = WriterInfo("callback", "in a test")

    def __init__(self, respond):
        self.respond, self.requests = respond, []

    def generate_stream(self, messages, sampling):
        self.requests.append(messages)
        yield self.respond("".join(part for part in messages[-1].parts if isinstance(part, str)))


def install_engine(monkeypatch, engine):
    """Make every stage load `engine` as its teacher, judge or writer."""
    monkeypatch.setattr(cached_engine, "load_writer", lambda *_, **__: engine)
    return engine

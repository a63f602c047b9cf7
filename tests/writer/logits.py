def compute_first_logits(engine, messages):
    """Return the logits of the first token of the reply to `messages`, from an empty cache."""
    prompt = engine.encoder.encode(messages)
    embeddings = engine.encoder.embed(prompt.ids, prompt.images).detach()
    engine.decoder.truncate_cache(0)
    return engine.decoder.forward(embeddings, engine.encoder.compute_position_ids(prompt))

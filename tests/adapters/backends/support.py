"""What the tests of backends share."""

import threading
import zlib

import numpy as np

from memcon_async import terms


def word_vector(text, size=384):
    vector = np.zeros(size)
    for term in terms(text):
        vector += np.random.default_rng(zlib.crc32(term.encode())).standard_normal(size)
    return (vector / (np.linalg.norm(vector) or 1)).tolist()


class WordEmbedder:
    """A user's embedder, which records its calls."""

    def __init__(self, name="words", size=384):
        self.name, self.size, self.calls = name, size, []

    async def embed(self, texts):
        self.calls.append(texts)
        return [word_vector(text, self.size) for text in texts]

    @property
    def texts(self):
        return [text for call in self.calls for text in call]


def run(task, success=True):
    steps = [{"action": "begin", "observation": "done"}]
    return {"task": task, "steps": steps, "success": success}


async def lessons(memcon, query, **options):
    await memcon.sync()
    recall = await memcon.search(query, **options)
    assert not recall.degraded
    return {insight.text for insight in recall.insights}


async def tasks(memcon, query, **options):
    await memcon.sync()
    recall = await memcon.search(query, **options)
    assert not recall.degraded
    return [experience.task for experience in recall.experiences]


def our_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("memcon")}

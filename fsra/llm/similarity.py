"""Cosine similarities of texts. They are recorded, so that replay needs no embedding model."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from fsra import paths
from fsra.errors import ModelError
from fsra.files import digest
from fsra.llm.client import Batch
from fsra.llm.defaults import DefaultText, is_default
from fsra.llm.estimate import Planned
from fsra.llm.profile import Model, load_model
from fsra.llm.request import CHARS_PER_TOKEN

LOCAL = "Xenova/all-MiniLM-L6-v2"
LONGEST = 8000  # characters that are embedded: no token is shorter than one
AT_ONCE = 32


def embedder_of(model: Model) -> Model:
    """A model's embedder. One that is only a name is at the model's server, and at its price."""
    embedder = load_model(model.embedder or LOCAL)
    if embedder.name == LOCAL or embedder.base_url or embedder.provider:
        return embedder
    priced = model if embedder.input_price is None else embedder
    keyed = model if is_default(embedder.api_key_env) else embedder
    return replace(
        embedder,
        base_url=model.base_url,
        provider=DefaultText(model.provider),
        api_key_env=keyed.api_key_env,
        timeout=model.timeout if is_default(embedder.timeout) else embedder.timeout,
        input_price=priced.input_price,
        output_price=0.0,
    )


@cache
def local_model() -> Any:
    """The default embedder, downloaded from Hugging Face the first time."""
    try:
        with warnings.catch_warnings(action="ignore"):  # in Jupyter, tqdm asks for ipywidgets
            from fastembed import TextEmbedding
            from fastembed.common.model_description import ModelSource, PoolingType
    except ImportError:
        raise ModelError(
            "A live run of the memory agent needs embeddings. Run `pip install fastembed`, or "
            "name a model at an OpenAI-compatible endpoint with --embedder."
        ) from None
    # A first try that failed to download it has registered it, and fastembed refuses a second.
    if all(known["model"] != LOCAL for known in TextEmbedding.list_supported_models()):
        source = ModelSource(hf=LOCAL)
        TextEmbedding.add_custom_model(LOCAL, PoolingType.MEAN, True, source, dim=384)
    try:
        with warnings.catch_warnings(action="ignore"):
            return TextEmbedding(LOCAL, cache_dir=str(paths.downloads() / "embeddings"), threads=1)
    except (ValueError, OSError) as error:
        raise ModelError(
            f"Cannot get {LOCAL} from Hugging Face ({error}). Check the connection, or name a "
            "model at an OpenAI-compatible endpoint with --embedder."
        ) from None


class Similarities:
    """Answers from the store and, in a live run, embeds what is not there."""

    def __init__(self, batch: Batch, embedder: Model) -> None:
        self._batch, self._embedder = batch, embedder
        self._vectors: dict[str, list[float]] = {}
        self.used: set[str] = set()  # the keys of the records

    def between(self, text: str, others: Sequence[str]) -> list[float] | None:
        """The similarity of `text` to each of the others, or None if a replay lacks it."""
        if not others:
            return []
        texts = [each[:LONGEST] for each in (text, *others)]
        client = self._batch.client
        key = digest(["similarity", self._embedder.identity, texts])
        record = client.store.get(key)
        if record is None and self._batch.dry_run:
            self._plan(key, texts)
            return [0.0] * len(others)
        if record is None and client.live:
            first, *rest = self._embedded(texts)
            # Adding zero turns -0.0 into 0.0.
            values = [round(math.fsum(map(float.__mul__, first, v)), 4) + 0.0 for v in rest]
            record = client.store.add_paid(
                {"kind": "similarity", "key": key, "model": self._embedder.name, "values": values}
            )
        if record is None:
            return None
        self.used.add(key)
        return list(record["values"])

    def _fresh(self, texts: Sequence[str]) -> list[str]:
        return [text for text in dict.fromkeys(texts) if text not in self._vectors]

    def _plan(self, key: str, texts: Sequence[str]) -> None:
        if self._embedder.name != LOCAL and (fresh := self._fresh(texts)):
            self._vectors |= {text: [] for text in fresh}
            tokens = sum(map(len, fresh)) // CHARS_PER_TOKEN
            cost = self._embedder.cost(tokens, 0)
            self._batch.planned.append(Planned(key, tokens, 0, cost, cost))

    def _embedded(self, texts: Sequence[str]) -> list[list[float]]:
        """Vectors of length one."""
        embedder = self._embedder
        # --base-url moves an embedder that is at its model's server, and no other.
        own_address = None if is_default(embedder.provider) else embedder.address
        fresh = self._fresh(texts)
        for start in range(0, len(fresh), AT_ONCE):
            some = fresh[start : start + AT_ONCE]
            if embedder.name == LOCAL:
                vectors = [vector.tolist() for vector in local_model().embed(some)]
            else:
                vectors = self._batch.client.endpoint(embedder, own_address).embed(some)
            for text, vector in zip(some, vectors, strict=True):
                length = math.hypot(*vector)
                self._vectors[text] = [x / length for x in vector]
        return [self._vectors[text] for text in texts]

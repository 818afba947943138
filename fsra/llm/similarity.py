"""Cosine similarities of texts. They are recorded, so that replay needs no embedding model."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from fsra import paths
from fsra.errors import ModelError, option
from fsra.files import digest
from fsra.llm.batch import Batch
from fsra.llm.credentials import host_of
from fsra.llm.model import DefaultText, ForeignText, Model, is_default, is_foreign, load_model
from fsra.llm.providers import last_part
from fsra.llm.records import Record
from fsra.llm.request import CHARS_PER_TOKEN, Provenance
from fsra.llm.spend import Planned

LOCAL = "Xenova/all-MiniLM-L6-v2"
LONGEST = 8000  # characters that are embedded: no token is shorter than one
AT_ONCE = 32


class _ForeignDefault(DefaultText, ForeignText):
    """A provider that an embedder takes over from someone else's profile."""


def embedder_of(model: Model) -> Model:
    """A model's embedder. One that is only a name is at the model's server, and at its price."""
    embedder = load_model(model.embedder or LOCAL)
    if embedder.name == LOCAL or embedder.base_url or embedder.provider:
        return replace(embedder, output_price=0.0)
    priced = model if embedder.input_price is None else embedder
    keyed = model if is_default(embedder.api_key_env) else embedder
    return replace(
        embedder,
        base_url=model.base_url,
        provider=(_ForeignDefault if is_foreign(model.provider) else DefaultText)(model.provider),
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
            f"name a model at an OpenAI-compatible endpoint with {option('embedder')}."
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
            f"model at an OpenAI-compatible endpoint with {option('embedder')}."
        ) from None


class Similarities:
    """Answers from the store and, in a live run, embeds what is not there."""

    def __init__(self, batch: Batch, embedder: Model) -> None:
        self._batch, self._embedder = batch, embedder
        # A client's base URL moves an embedder that is at its model's server, and no other.
        self._movable = is_default(embedder.provider)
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
            record = client.store.add_paid(self._record(key, values))
        if record is None:
            return None
        if "provenance" in record:
            client.check_origin(self._embedder, record["provenance"], self._movable)
        self.used.add(key)
        return list(record["values"])

    def _record(self, key: str, values: list[float]) -> Record:
        embedder = self._embedder
        record = Record(kind="similarity", key=key, model=embedder.name, values=values)
        if embedder.name != LOCAL:
            host = host_of(embedder, self._batch.client.base_url if self._movable else None)
            record["provenance"] = Provenance(host=host, asked_as=last_part(embedder.asked_as))
        return record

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
        fresh = self._fresh(texts)
        for start in range(0, len(fresh), AT_ONCE):
            some = fresh[start : start + AT_ONCE]
            if embedder.name == LOCAL:
                vectors = [vector.tolist() for vector in local_model().embed(some)]
            else:
                vectors = self._batch.client.endpoint(embedder, self._movable).embed(some)
            for text, vector in zip(some, vectors, strict=True):
                length = math.hypot(*vector)
                self._vectors[text] = [x / length for x in vector]
        return [self._vectors[text] for text in texts]

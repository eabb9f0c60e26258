"""An embedding model in ONNX form, run in this process."""

import json
import os
import re
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from trimtab.errors import ConfigError, needs_extra

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER, _POOLING = "tokenizer.json", "1_Pooling/config.json"
# Time grows faster than length, and small models were trained on no more.
_MOST_TOKENS = 256


class LocalModel:
    def __init__(self, folder: Path) -> None:
        # ONNX Runtime reports to its maker unless this is set before it is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        with needs_extra("semantic"):
            import onnxruntime
            import tokenizers
        weights = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
        if weights is None or not (folder / _TOKENIZER).is_file():
            raise ConfigError(f"An embedder needs {_TOKENIZER} and {' or '.join(_WEIGHTS)}, which {folder} lacks.")
        # One thread leaves the other cores to the calls, and survives a fork.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            self._encode = _encoder(tokenizers, folder / _TOKENIZER)
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
            pooling = json.loads((folder / _POOLING).read_bytes()) if (folder / _POOLING).is_file() else {}
        except Exception as error:  # The libraries raise nothing more specific.
            raise ConfigError(f"Cannot load the embedder in {folder}: {error}") from None
        self._by_first_token = pooling.get("pooling_mode_cls_token")

    def __call__(self, texts: list[str]) -> list[Sequence[float]]:
        """One text at a time: padding would waste work, and make a vector depend on the rest of its batch."""
        return list(map(self._vector, texts))

    def _vector(self, text: str) -> Sequence[float]:
        import numpy as np

        ids = np.array([self._encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {wanted.name: inputs[wanted.name] for wanted in self._session.get_inputs()})
        tokens = np.atleast_2d(output[0][0])
        vector: Sequence[float] = tokens[0] if self._by_first_token else tokens.mean(axis=0)
        return vector


def _encoder(tokenizers: Any, path: Path) -> Any:
    """A function that encodes a text, cut to length and unpadded."""
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    if hasattr(tokenizer, "compile"):
        return partial(tokenizer.compile().encode, padding=None, truncation=tokenizers.Truncation(_MOST_TOKENS))
    # Before version 1, which transformers and litellm still require.
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MOST_TOKENS)
    return tokenizer.encode


def local_model(source: str | os.PathLike[str]) -> LocalModel:
    """The model in a folder, or else under that name on the Hugging Face hub."""
    if os.fspath(source) and (folder := Path(source).expanduser()).is_dir():
        return _loaded(folder.resolve())
    if not isinstance(source, str) or not _HUB_NAME.fullmatch(source):
        raise ConfigError(f"The embedder {os.fspath(source)!r} is neither a folder nor a hub name such as owner/model.")
    return _loaded(_downloaded(source))


_loaded = cache(LocalModel)


def _downloaded(name: str) -> Path:
    """A copy that is here is never updated, so that stored vectors stay valid and a start needs no network."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    with needs_extra("semantic"):
        from huggingface_hub import snapshot_download, try_to_load_from_cache
    tokenizer, *weights = (try_to_load_from_cache(name, file) for file in (_TOKENIZER, *_WEIGHTS))
    if isinstance(tokenizer, str) and any(isinstance(found, str) for found in weights):
        return Path(tokenizer).parent
    try:
        wanted = [_TOKENIZER, _POOLING, *_WEIGHTS, *(f"{file}_data" for file in _WEIGHTS)]
        return Path(snapshot_download(name, allow_patterns=wanted))
    except Exception as error:  # Those of the hub, of its HTTP client and of the disk.
        raise ConfigError(f"The embedder {name} is no folder, and cannot be downloaded: {error}") from None

"""A pretrained transformer with its tokenizer, loaded by name or rebuilt from a saved model.

transformers takes seconds to import, so it is imported only where it is used.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from peerage.core.errors import PeerageError
from peerage.core.files import as_path, tensor_digest
from peerage.core.runtime import spans

# From an encoder's output and its token mask to a vector per text: (B, T, H), (B, T) -> (B, H).
Pooling = Callable[[Tensor, Tensor], Tensor]

MAX_TOKENS = 128
TEXTS_AT_ONCE = 256


def fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32, so only native support counts."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


class Encoder(nn.Module):
    """Texts are cut at `max_tokens` from the right, and padded only to the longest of a batch."""

    def __init__(self, model: Any, tokenizer: Tokenizer, max_tokens: int) -> None:
        super().__init__()
        self.model, self.tokenizer = model, tokenizer
        self.width: int = model.config.hidden_size
        limit = getattr(model.config, "max_position_embeddings", max_tokens)
        tokenizer.enable_truncation(min(max_tokens, limit))
        tokenizer.enable_padding(pad_id=model.config.pad_token_id or 0)
        # A title that says "[SEP]" is only a title.
        tokenizer.encode_special_tokens = True

    @classmethod
    def fetch(
        cls, name: str, option: str, max_tokens: int = MAX_TOKENS, *, classifier: bool = False
    ) -> Self:
        """By Hugging Face name or local folder. `option` is the setting that gave the name."""
        from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

        # On Windows, a Path would turn the slash of org/model around.
        source = str(as_path(name)) if as_path(name).is_dir() else name
        kind = AutoModelForSequenceClassification if classifier else AutoModel
        try:
            with _quietly():
                # Left alone, transformers may download compiled kernels and run them.
                model, loading = kind.from_pretrained(
                    source,
                    dtype=torch.float32,
                    trust_remote_code=False,
                    use_kernels=False,
                    output_loading_info=True,
                )
                tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise PeerageError(
                f"the model '{name}' could not be loaded ({str(error).splitlines()[0]}). Check the "
                f"name and the network, or set method.{option} to a folder that holds the model"
            ) from None
        if classifier and loading["missing_keys"]:
            raise PeerageError(f"method.{option}: '{name}' has no trained classifier")
        return cls(model, tokenizer.backend_tokenizer, max_tokens).eval()

    def blueprint(self) -> dict[str, Any]:
        """All but the weights, as JSON can hold it."""
        config = json.loads(self.model.config.to_json_string(use_diff=False))
        return {"config": _plain(config), "tokenizer": self.tokenizer.to_str()}

    @classmethod
    def rebuild(cls, blueprint: dict[str, Any], max_tokens: int) -> Self:
        """With random weights, and with no network."""
        from transformers import AutoConfig, AutoModel

        config = AutoConfig.for_model(**_plain(blueprint["config"]))
        model = AutoModel.from_config(config, trust_remote_code=False)
        return cls(model, Tokenizer.from_str(blueprint["tokenizer"]), max_tokens)

    def digest(self) -> str:
        """Equal for equal weights, settings and vocabulary, whatever their name."""
        return tensor_digest(self.tokenizer.to_str(), self.state_dict().values())

    def forward(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Token states (B, T, H), or a classifier's logits (B, C); and the token mask (B, T)."""
        encodings, device = self.tokenizer.encode_batch_fast(list(texts)), self.model.device
        tokens = torch.tensor([encoding.ids for encoding in encodings], device=device)
        mask = torch.tensor([encoding.attention_mask for encoding in encodings], device=device)
        # Predictions stay in float32, so that they do not depend on the batch.
        mixed = self.training and fast_bfloat16(device)
        with torch.autocast(device.type, torch.bfloat16, enabled=mixed):
            return self.model(input_ids=tokens, attention_mask=mask)[0].float(), mask

    def lengths(self, texts: Sequence[str]) -> list[int]:
        """Each text's number of tokens."""
        batches = (
            self.tokenizer.encode_batch_fast(list(texts[part]))
            for part in spans(len(texts), TEXTS_AT_ONCE)
        )
        return [sum(encoding.attention_mask) for batch in batches for encoding in batch]

    def pooled(self, texts: Sequence[str], pool: Pooling) -> Tensor:
        """-> (B, H)."""
        return torch.cat([pool(*self(texts[part])) for part in spans(len(texts), TEXTS_AT_ONCE)])


def first_token(states: Tensor, mask: Tensor) -> Tensor:
    return states[:, 0]


def mean_token(states: Tensor, mask: Tensor) -> Tensor:
    """Scaled to length 1."""
    return nn.functional.normalize((states * mask[..., None]).sum(dim=1))


def _plain(config: dict[str, Any]) -> dict[str, Any]:
    """Without the keys that hold a local path, or that name code to import or download."""
    return {
        key: value
        for key, value in config.items()
        if not key.startswith("_") and key != "auto_map" and "implementation" not in key
    }


@contextmanager
def _quietly() -> Iterator[None]:
    """An encoder leaves a checkpoint's other heads unused, which transformers reports at length."""
    from transformers.utils import logging as hub_logging

    level = hub_logging.get_verbosity()
    hub_logging.set_verbosity_error()
    hook = hub_logging.set_tqdm_hook(
        lambda make, args, kwargs: make(*args, **kwargs | {"delay": 2, "disable": None})
    )
    try:
        yield
    finally:
        hub_logging.set_verbosity(level)
        hub_logging.set_tqdm_hook(hook)

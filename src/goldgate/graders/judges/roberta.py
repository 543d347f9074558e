"""A RoBERTa text classifier's forward pass, so that the extra `local` needs no PyTorch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Roberta:
    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Array]) -> None:
        self._weights = {
            name.removeprefix("roberta."): array.astype(np.float32, copy=False)
            for name, array in weights.items()
        }
        self._layers: int = config["num_hidden_layers"]
        self._heads: int = config["num_attention_heads"]
        self._epsilon: float = config["layer_norm_eps"]
        self._first_position: int = config["pad_token_id"] + 1
        self.longest: int = config["max_position_embeddings"] - self._first_position

    def probabilities(self, tokens: list[int]) -> list[float]:
        """Return each class's probability, for one sequence of at most `longest` tokens."""
        words, positions, kinds = (
            self._weights[f"embeddings.{table}_embeddings.weight"]
            for table in ("word", "position", "token_type")
        )
        states = words[tokens] + positions[self._first_position :][: len(tokens)] + kinds[0]
        states = self._norm("embeddings", states)
        for number in range(self._layers):
            # The classifier reads the first token alone, so the last layer computes no other.
            wanted = states[:1] if number == self._layers - 1 else states
            states = self._layer(f"encoder.layer.{number}", wanted, states)
        pooled = np.tanh(self._linear("classifier.dense", states[0]))
        return [float(share) for share in _softmax(self._linear("classifier.out_proj", pooled))]

    def _layer(self, name: str, states: Array, context: Array) -> Array:
        def by_head(part: str, source: Array) -> Array:
            projected = self._linear(f"{name}.attention.self.{part}", source)
            return projected.reshape(len(source), self._heads, -1).swapaxes(0, 1)

        query, key = by_head("query", states), by_head("key", context)
        attention = _softmax(query @ key.swapaxes(1, 2) / query.shape[-1] ** 0.5)
        mixed = (attention @ by_head("value", context)).swapaxes(0, 1).reshape(states.shape)
        states = self._add(f"{name}.attention.output", mixed, states)
        wide = _gelu(self._linear(f"{name}.intermediate.dense", states))
        return self._add(f"{name}.output", wide, states)

    def _add(self, name: str, update: Array, states: Array) -> Array:
        return self._norm(name, states + self._linear(f"{name}.dense", update))

    def _linear(self, name: str, states: Array) -> Array:
        result: Array = states @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]
        return result

    def _norm(self, name: str, states: Array) -> Array:
        spread = np.sqrt(states.var(axis=-1, keepdims=True) + self._epsilon)
        scaled = (states - states.mean(axis=-1, keepdims=True)) / spread
        gain, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        result: Array = scaled * gain + bias
        return result


def _softmax(values: Array) -> Array:
    raised = np.exp(values - values.max(axis=-1, keepdims=True))
    result: Array = raised / raised.sum(axis=-1, keepdims=True)
    return result


def _gelu(values: Array) -> Array:
    """Return GELU in its tanh form, since NumPy has no erf."""
    inner = 0.7978845608 * values * (1 + 0.044715 * values * values)
    result: Array = 0.5 * values * (1 + np.tanh(inner))
    return result

"""Decoding of a table's texts, where the file does not declare their encoding."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pyarrow as pa

from tablehaul.columnar.arrays import from_texts, string_parts
from tablehaul.formats.encoding import Utf8File, guess_encoding
from tablehaul.formats.statistical.dictionary import AS_BYTES, Dictionary, Undecodable, Variable
from tablehaul.messages import MessageLike
from tablehaul.options import Reading
from tablehaul.records.files import DataFile

_SAMPLE_BYTES = 200_000


class Decoder:
    """Call `sample` with the table's texts, then `settle`, and only then decode them."""

    def __init__(self, dictionary: Dictionary) -> None:
        self._is_decoded = bool(dictionary.encoding)
        self._encoding = dictionary.encoding or "ascii"
        self._sample: dict[str, None] = {}
        self._sample_bytes = 0
        for variable in dictionary.variables:
            self.sample([variable.label, variable.name, *variable.value_labels.values()])
        self.sample([dictionary.label])

    def sample(self, texts: Iterable[str]) -> None:
        for text in () if self._is_decoded else texts:
            if self._sample_bytes > _SAMPLE_BYTES:
                return
            if not text.isascii() and text not in self._sample:
                self._sample[text] = None
                self._sample_bytes += len(text)

    def settle(self, data: DataFile, reading: Reading) -> tuple[str, list[MessageLike]]:
        """Choose the encoding, and return the finding and the warnings about it."""
        if self._is_decoded:
            return f"encoding {self._encoding} (as the file declares)", []
        if reading.encoding:
            self._encoding = reading.encoding
        elif self._sample:
            self._encoding = guess_encoding(data.name, "\n".join(self._sample).encode(AS_BYTES))
        example = self.comment(next(iter(self._sample), ""))
        found = Utf8File(file=data.file, encoding=self._encoding, nul_count=0, example=example)
        return found.finding(reading), found.warnings(reading)

    def text(self, text: str, errors: str = "strict") -> str:
        if self._is_decoded or text.isascii():
            return text
        try:
            return text.encode(AS_BYTES).decode(self._encoding, errors)
        except UnicodeError:
            raise Undecodable(self._encoding) from None

    def comment(self, text: str) -> str:
        """Decode a label, which its field's width may have cut in the middle of a character."""
        return self.text(text, "replace").replace("\0", "").strip()

    def column(self, texts: pa.Array) -> pa.Array:
        if self._is_decoded or string_parts(texts)[1].max(initial=0) < 0x80:
            return texts
        return from_texts(list(map(self.text, texts.to_pylist())))

    def variable(self, variable: Variable) -> Variable:
        def code(value: Any) -> Any:
            return self.text(value) if isinstance(value, str) else value

        return replace(
            variable,
            name=self.text(variable.name),
            label=self.comment(variable.label),
            value_labels={code(key): self.text(s) for key, s in variable.value_labels.items()},
            missing_ranges=[(code(low), code(high)) for low, high in variable.missing_ranges],
        )

"""Spec -> a character vocab.json and its tokenizer_config.json."""

import json
from typing import Any

from mergescope.formats.writing import space_mark
from mergescope.spec import Lookup, Spec


def write(spec: Spec) -> dict[str, bytes]:
    vocabulary = spec.vocabulary
    mark = space_mark(spec)
    by_character = spec.model == Lookup("character")
    added = {token.id: token for token in spec.special.tokens}
    texts = [
        text.decode(errors="surrogateescape")
        for text in (vocabulary.spellings if by_character else vocabulary.contents)
    ]
    for token in added.values():
        texts[token.id] = token.text.decode(errors="replace")
    marked = {*added, *spec.roles.values()}
    ids = {
        text: token
        for token, text in enumerate(texts)
        if text
        and (by_character or token in marked or len(text) == 1)
        and not any("\udc80" <= c <= "\udcff" for c in text)
    }

    speech = by_character and mark != " "
    config: dict[str, Any] = {"tokenizer_class": "Wav2Vec2CTCTokenizer" if speech else "CharacterTokenizer"}
    if speech:
        config["word_delimiter_token"] = mark
    config |= {f"{role}_token": texts[spec.roles[role]] for role in ("bos", "eos", "unk", "pad") if role in spec.roles}
    config["added_tokens_decoder"] = {
        str(token.id): {"content": texts[token.id], **{flag: getattr(token, flag) for flag in token._fields[2:]}}
        for token in added.values()
    }
    config["clean_up_tokenization_spaces"] = False
    documents = {"vocab.json": ids, "tokenizer_config.json": config}
    return {name: f"{json.dumps(value, ensure_ascii=False, indent=2)}\n".encode() for name, value in documents.items()}

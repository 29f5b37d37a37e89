"""Tiny tokenizer files, written by the libraries that own their formats."""

import gguf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

ALPHABET = sorted(pre_tokenizers.ByteLevel.alphabet())
MERGES = [("h", "e"), ("l", "l"), ("he", "ll"), ("hell", "o"), ("Ġ", "hello")]
TOKENS = [*ALPHABET, *map("".join, MERGES)]
TEXT = "hello hello, hell"


def reference(added=()):
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(TOKENS)}, MERGES))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(added))
    return tokenizer


JSON = reference().to_str().encode()
IDS = reference().encode(TEXT).ids


def write_gguf(path, tokens=TOKENS, merges=MERGES, pre="gpt-2", **strings):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(tokens)
    writer.add_token_merges([" ".join(pair) for pair in merges])
    for key, value in strings.items():
        writer.add_string(key, value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path

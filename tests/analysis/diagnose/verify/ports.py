"""Tokenizers as people write them by hand, each of which can make one mistake. They share no code with mergescope.

`python ports.py FILE MISTAKE` is one as a program: a JSON string on each line in, and a line of ids out.
"""

import json
import math
import sys
import unicodedata
from itertools import pairwise
from pathlib import Path

import regex

GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
PATTERN_SLIPS = {
    "no-lookahead": [(r"\s+(?!\S)|", "")],
    "ascii": [(r"\p{L}\p{N}", "a-zA-Z0-9"), (r"\p{L}", "[a-zA-Z]"), (r"\p{N}", "[0-9]")],
    "backslash-d": [(r"\p{N}", r"\d")],
    "no-contractions": [("'s|'t|'re|'ve|'m|'ll|'d|", ""), ("(?i:'s|'t|'re|'ve|'m|'ll|'d)|", "")],
    "no-ll": [("|'ll", "")],
    "single-digits": [(r"\p{N}+", r"\p{N}"), (r"\p{N}{1,3}", r"\p{N}")],
    "five-digits": [(r"\p{N}+", r"\p{N}{1,5}"), (r"\p{N}{1,3}", r"\p{N}{1,5}")],
    "case-starts-a-word": [(r"\p{L}+", r"(?:\p{Lu}*[^\P{L}\p{Lu}]+|\p{Lu}+)")],
    "vowels-end-a-word": [(r"\p{L}+", r"[^\P{L}aeiou]*[aeiou]|\p{L}+")],
    "dot-is-a-letter": [(r"\p{L}+", r"[\p{L}.]+")],
    "hyphen-is-a-letter": [(r"\p{L}+", r"[\p{L}-]+")],
}


def merged(symbols, rank_of, mistake):
    rounds = 0
    while len(symbols) > 1 and not (mistake == "ten-rounds" and rounds == 10):
        ranks = [rank_of(pair) for pair in pairwise(symbols)]
        if mistake == "last-pair-unseen" and len(ranks) > 1:
            ranks[-1] = math.inf
        best = min(ranks)
        if best == math.inf:
            break
        at = ranks.index(best)
        if mistake == "rightmost":
            at = len(ranks) - 1 - ranks[::-1].index(best)
        if mistake == "first-pair":
            at = next(place for place, rank in enumerate(ranks) if rank < math.inf)
        symbols[at : at + 2] = [symbols[at] + symbols[at + 1]]
        rounds += 1
    return symbols


class Port:
    def __init__(self, path, mistakes):
        self.file = json.loads(Path(path).read_text("utf-8"))
        self.mistakes = set(mistakes.split("+"))
        self.mistake = mistakes
        self.added = {token["content"]: token["id"] for token in self.file["added_tokens"]}
        if self.has("last-added-token-lost"):
            self.added.popitem()
        names = sorted(self.added, key=len, reverse=not self.has("shortest-added-first"))
        self.added_pattern = regex.compile("(" + "|".join(map(regex.escape, names)) + ")")

    def has(self, mistake):
        return mistake in self.mistakes

    def encode(self, text):
        if self.has("buffer"):
            text = text.encode()[:1023].decode(errors="ignore")
        if self.has("strip"):
            text = text.strip()
        if self.has("straight-quotes"):
            text = text.replace("’", "'")
        if self.has("symbols-dropped"):
            text = "".join(each for each in text if unicodedata.category(each) != "So")
        if self.has("cyrillic-dropped"):
            text = regex.sub(r"\p{Cyrillic}", "", text)
        if self.has("crash-on-tab") and "\t" in text:
            raise IndexError("no such byte")
        if self.has("crash-when-long") and len(text) > 2000:
            raise RecursionError("too deep")
        ids = []
        for part in [text] if self.has("no-added-tokens") else self.added_pattern.split(text):
            is_added = part in self.added and not self.has("no-added-tokens")
            ids += [self.added[part]] if is_added else self.encode_part(part)
        if self.has("plus-one"):
            ids = [i + 1 for i in ids]
        if self.has("uint16"):
            ids = [i % 65536 for i in ids]
        ids = self.wrap(ids)
        return ids[:512] if self.has("512-ids") else ids

    def wrap(self, ids):
        return [*self.added.values()][:1] + ids if self.has("extra-bos") else ids


class ByteLevel(Port):
    def __init__(self, path, mistakes=""):
        super().__init__(path, mistakes)
        model = self.file["model"]
        self.vocab = model["vocab"]
        self.looks_up = bool(model.get("ignore_merges")) != self.has("other-lookup")
        pairs = [tuple(pair.split(" ") if isinstance(pair, str) else pair) for pair in model["merges"]]
        kept = {
            "half-the-merges": lambda rank, pair: rank < len(pairs) // 2,
            "one-merge-lost": lambda rank, pair: rank != 300,
            "every-tenth-lost": lambda rank, pair: rank % 10 != 9,
            "short-tokens-only": lambda rank, pair: len("".join(pair)) <= 8,
            "quote-merges-lost": lambda rank, pair: '"' not in "".join(pair),
        }.get(mistakes, lambda rank, pair: True)
        self.ranks = {pair: rank for rank, pair in enumerate(pairs) if kept(rank, pair)}
        if self.has("ranks-in-a-byte"):
            self.ranks = {pair: rank % 256 for pair, rank in self.ranks.items()}
        if self.has("ranks-wrap-at-300"):
            self.ranks = {pair: rank % 300 for pair, rank in self.ranks.items()}
        printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
        others = [byte for byte in range(256) if byte not in printable]
        self.alphabet = [chr(byte if byte in printable else 256 + others.index(byte)) for byte in range(256)]
        steps = self.file["pre_tokenizer"].get("pretokenizers", [{}])
        pattern = steps[0].get("pattern", {}).get("Regex", GPT2)
        for mistake in self.mistakes:
            for old, new in PATTERN_SLIPS.get(mistake, []):
                pattern = pattern.replace(old, new)
        self.pattern = regex.compile(pattern)

    def chunks(self, text):
        if self.has("unicode-3.2"):
            known = "".join("\ue000" if unicodedata.ucd_3_2_0.category(each) == "Cn" else each for each in text)
            return [text[match.start() : match.end()] for match in self.pattern.finditer(known)]
        chunks = self.pattern.findall(text)
        if self.has("chunks-of-64"):
            return [chunk[at : at + 64] for chunk in chunks for at in range(0, len(chunk), 64)]
        return chunks

    def encode_part(self, text):
        if self.file["normalizer"] and not self.has("no-nfc"):
            text = unicodedata.normalize("NFC", text)
        if self.has("prefix-space") and text and text[0] != " ":
            text = " " + text
        ids = []
        for chunk in self.chunks(text):
            symbols = [self.alphabet[byte] for byte in chunk.encode()]
            if self.looks_up and "".join(symbols) in self.vocab:
                symbols = ["".join(symbols)]
            symbols = merged(symbols, lambda pair: self.ranks.get(pair, math.inf), self.mistake)
            ids += [self.vocab[symbol] for symbol in symbols]
        return [0 if i == self.vocab["Ń"] else i for i in ids] if self.has("byte-ad") else ids


class WordPiece(Port):
    def __init__(self, path, mistakes=""):
        super().__init__(path, mistakes)
        self.vocab = self.file["model"]["vocab"]
        # Its tables are those of Unicode 8, which Python does not have, so the right steps are borrowed.
        import tokenizers

        self.normalizer = tokenizers.normalizers.BertNormalizer(
            clean_text=not self.has("no-cleaning"),
            handle_chinese_chars=not self.has("no-chinese"),
            strip_accents=not self.has("keeps-accents"),
            lowercase=not self.has("keeps-case") and not self.has("ascii-lowercase"),
        )
        self.splitter = tokenizers.pre_tokenizers.BertPreTokenizer()

    def wrap(self, ids):
        return [self.vocab["[CLS]"], *ids] + ([] if self.has("no-sep") else [self.vocab["[SEP]"]])

    def encode_part(self, text):
        text = self.normalizer.normalize_str(text)
        if self.has("ascii-lowercase"):
            text = text.encode().lower().decode()
        words = [word for word, _ in self.splitter.pre_tokenize_str(text)]
        if self.has("whitespace-only"):
            words = text.split()
        if self.has("ascii-punctuation"):
            words = regex.findall(r"[!-/:-@\[-`{-~]|[^\s!-/:-@\[-`{-~]+", text)
        return [i for word in words for i in self.pieces(word)]

    def pieces(self, word):
        unknown = [self.vocab["[UNK]"]]
        if len(word) > 100 and not self.has("no-word-limit"):
            return unknown
        ids = []
        while word:
            prefix = "##" if ids and not self.has("no-prefix") else ""
            end = next((end for end in range(min(len(word), 30), 0, -1) if prefix + word[:end] in self.vocab), 0)
            if not end:
                return ids + unknown if self.has("partly-unknown") else unknown
            ids.append(self.vocab[prefix + word[:end]])
            word = word[end:]
        return ids


class Unigram(Port):
    def __init__(self, path, mistakes=""):
        super().__init__(path, mistakes)
        import tokenizers

        self.library = tokenizers.Tokenizer.from_file(str(path))
        self.pieces = {piece: (i, score) for i, (piece, score) in enumerate(self.file["model"]["vocab"])}
        self.longest = max(map(len, self.pieces))
        self.unknown = (self.file["model"]["unk_id"], min(score for _, score in self.pieces.values()) - 10)

    def wrap(self, ids):
        return ids if self.has("no-eos") else ids + self.library.encode("").ids

    def encode_part(self, text):
        if self.has("plain-nfkc"):
            text = unicodedata.normalize("NFKC", text)
        elif not self.has("no-normalizer"):
            text = self.library.normalizer.normalize_str(text)
        return [i for word, _ in self.library.pre_tokenizer.pre_tokenize_str(text) for i in self.best_path(word)]

    def best_path(self, word):
        best = [(0.0, [])] + [(-math.inf, [])] * len(word)
        for start in range(len(word)):
            ends = range(start + 1, min(start + (6 if self.has("six-characters") else self.longest), len(word)) + 1)
            options = [(end, self.pieces[word[start:end]]) for end in ends if word[start:end] in self.pieces]
            if word[start] not in self.pieces:
                options.insert(0, (start + 1, self.unknown))
            for end, (token, score) in options[-1:] if self.has("greedy") else options:
                total = best[start][0] + (round(score) if self.has("whole-scores") else score)
                if total > best[end][0]:
                    best[end] = (total, [*best[start][1], token])
        ids = best[-1][1]
        if self.has("unfused"):
            return ids
        return [i for at, i in enumerate(ids) if i != self.unknown[0] or not at or ids[at - 1] != i]


def port(path, mistakes=""):
    kind = json.loads(Path(path).read_text("utf-8"))["model"]
    is_word_piece = kind.get("continuing_subword_prefix") == "##"
    return (WordPiece if is_word_piece else Unigram if "unk_id" in kind else ByteLevel)(path, mistakes)


if __name__ == "__main__":
    program = port(*sys.argv[1:])
    for line in sys.stdin:
        print(*program.encode(json.loads(line)), flush=True)

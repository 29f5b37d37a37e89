"""wav2vec2's class, which writes a space as a delimiter, and makes an added token of each that is not one character."""

from collections.abc import Mapping
from dataclasses import replace

from mergescope.formats.huggingface.parts.models import Tokens
from mergescope.formats.huggingface.parts.refusals import Inexact
from mergescope.formats.huggingface.side_configs import SideConfigs, encoded
from mergescope.formats.transformers.added import ConfiguredTokens, entered_in_python
from mergescope.formats.transformers.classes.base import Setup, TokenizerClass, Version
from mergescope.kernels.tables.index import Index
from mergescope.spec import AddedToken, Pattern, Replace, Spec, Special
from mergescope.strings import Strings

CLASS_NAMES = ("Wav2Vec2CTCTokenizer", "Wav2Vec2Tokenizer")
_DELIMITER_KEY = "word_delimiter_token"
_USUAL_DELIMITER = "|"


class _Wav2Vec2(TokenizerClass):
    roles: Mapping[str, str] = {"bos": "<s>", "eos": "</s>", "unk": "<unk>", "pad": "<pad>"}

    def own_roles(self, setup: Setup) -> Mapping[str, str]:
        return {_DELIMITER_KEY: _USUAL_DELIMITER} if setup.version == 5 else {}


def word_delimiter(configs: SideConfigs, version: Version) -> str:
    """Return what stands for a space. Version 5 takes a plain text in the config for a special token and no more."""
    delimiter = configs[_DELIMITER_KEY]
    if isinstance(delimiter.value, dict):
        return delimiter["content"].get(str)
    return delimiter.get(str, _USUAL_DELIMITER) if version == 4 else _USUAL_DELIMITER


def configured_tokens(
    spellings: Strings, size: int, configs: SideConfigs, version: Version
) -> tuple[list[AddedToken], dict[str, str]]:
    """Return the tokens that the class adds to a vocabulary of `size` tokens, and the text of each role."""
    rules = _Wav2Vec2()
    configured = ConfiguredTokens(configs, version, ())
    setup = Setup(version, configs.node("tokenizer_config.json"), False, configured.role_texts(rules))
    tokens = Tokens(spellings=spellings, usable=spellings, ids=Index.of(spellings), scores=None, size=size)
    added = entered_in_python(tokens, configured, rules, setup)
    if any(token.text.isspace() for token in added):
        raise Inexact(f"comes with whitespace as an added token in transformers {version}, which is not implemented")
    return added, dict(setup.roles)


def with_long_tokens(ids: Mapping[str, int], added: list[AddedToken], delimiter: str) -> list[AddedToken]:
    """Return the added tokens with each token of several characters, which takes the whitespace around it."""
    # The delimiter is never special here, or else decoding without special tokens would lose the spaces.
    by_id = {token.id: token._replace(special=token.special and token.text != encoded(delimiter)) for token in added}
    for text, token_id in ids.items():
        if len(text) > 1:
            special = token_id in by_id and by_id[token_id].special
            by_id[token_id] = AddedToken(token_id, text.encode(), special, lstrip=True, rstrip=True)
    return sorted(by_id.values())


def for_speech(spec: Spec, configs: SideConfigs, delimiter: str, delimiter_id: int | None) -> Spec:
    """Return a spec that encodes a space as the delimiter, and decodes the delimiter as a space."""
    vocabulary = spec.vocabulary
    if delimiter_id is not None:
        vocabulary = replace(vocabulary, contents=vocabulary.contents.replaced([delimiter_id], Strings.of([b" "])))
    # With `split_special_tokens`, this class reads every added token as text.
    tokens = [token._replace(special=True) for token in spec.special.tokens if _changes_ids(token)]
    special = Special(() if configs["split_special_tokens"].value else tuple(tokens), strips_separators=True)
    normalize = (Replace(Pattern(" ", "literal"), delimiter),)
    return replace(spec, vocabulary=vocabulary, special=special, normalize=normalize)


def _changes_ids(token: AddedToken) -> bool:
    """Most single characters get the same id when they are looked up."""
    return len(token.text.decode(errors="replace")) > 1 or token.lstrip or token.rstrip

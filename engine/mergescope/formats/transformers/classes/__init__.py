"""The tokenizer classes that mergescope implements, by their names without `Fast`."""

from mergescope.formats.families import QWEN_PATTERN
from mergescope.formats.transformers.classes import byte_level, metaspace, word_piece
from mergescope.formats.transformers.classes.base import TokenizerClass

GENERIC = "PreTrainedTokenizer"  # Takes a tokenizer.json as it is.
GENERIC_SINCE_5 = "TokenizersBackend"
MARIAN = "MarianTokenizer"  # Written in Python in both versions. It has a reader of its own.

# Qwen 3.5 keeps combining marks with their letters.
_QWEN_3_5_PATTERN = QWEN_PATTERN.replace(r"\p{L}+", r"[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")

_LIKE_BERT = ("Bert", "ConvBert", "DistilBert", "Electra", "LayoutLM", "Lxmert", "MobileBert", "SqueezeBert")
_BY_PREFIX: dict[str, TokenizerClass] = {
    **dict.fromkeys((*_LIKE_BERT, "Realm", "RetriBert"), word_piece.Bert()),
    **dict.fromkeys(("DPRContextEncoder", "DPRQuestionEncoder", "DPRReader"), word_piece.Dpr()),
    "MPNet": word_piece.MpNet(),
    "GPT2": byte_level.Gpt2Itself(),
    "CodeGen": byte_level.Gpt2(),
    **dict.fromkeys(("Roberta", "Bart", "LED", "Longformer", "Mvp"), byte_level.Roberta()),
    "Bloom": byte_level.Bloom(),
    "CLIP": byte_level.Clip(),
    "Cohere": byte_level.Cohere(),
    "Deberta": byte_level.Deberta(),
    "GPTNeoX": byte_level.GptNeoX(),
    "Qwen2": byte_level.Qwen2(QWEN_PATTERN),
    "Qwen3_5": byte_level.Qwen3Point5(_QWEN_3_5_PATTERN),
    "Whisper": byte_level.Whisper(),
    "Albert": metaspace.Albert(),
    "Camembert": metaspace.Camembert(),
    "CodeLlama": metaspace.CodeLlama(),
    "DebertaV2": metaspace.DebertaV2(),
    "Gemma": metaspace.Gemma(),
    "Llama": metaspace.Llama(),
    "MBart": metaspace.MBart(),
    "MBart50": metaspace.MBart50(),
    "Nllb": metaspace.Nllb(),
    **dict.fromkeys(("T5", "MT5"), metaspace.T5()),
    "XLMRoberta": metaspace.XlmRoberta(),
}
CLASSES = {f"{prefix}Tokenizer": rules for prefix, rules in _BY_PREFIX.items()}
CLASSES[GENERIC] = CLASSES[GENERIC_SINCE_5] = TokenizerClass()

ONLY_IN_4 = ("BloomTokenizer", "MT5Tokenizer", "RealmTokenizer", "RetriBertTokenizer")
TAKING_JSON_IN_5 = (GENERIC, "ConvBertTokenizer")  # These do not build a pipeline of their own.
ONLY_IN_5 = (GENERIC_SINCE_5, "Qwen3_5Tokenizer")

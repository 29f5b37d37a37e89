"""Small model folders with configs of many kinds, made from a seed. Only the standard library is used, so that
scripts/record_transformers.py can make the same ones beside each version of transformers."""

import json
import random
import shutil
import zlib
from pathlib import Path

HERE = Path(__file__).parent

# Each kind of vocabulary: its files before tokenizer.json, by their usual names.
WORD_PIECE = {"vocab.txt": "vocab.txt"}
BYTE_LEVEL = {"vocab.json": "vocab.json", "merges.txt": "merges.txt"}
LLAMA = {"tokenizer.model": "bpe.model"}
FAIRSEQ = {"sentencepiece.bpe.model": "unigram.model"}

# For each class: the older files, a tokenizer.json that transformers 4 made of such files, and a type of model.
CLASSES = {
    "BertTokenizer": (WORD_PIECE, "bert", "bert"),
    "DistilBertTokenizer": (WORD_PIECE, "bert", "distilbert"),
    "ElectraTokenizer": (WORD_PIECE, "bert", "electra"),
    "ConvBertTokenizer": (WORD_PIECE, "bert", "convbert"),
    "MobileBertTokenizer": (WORD_PIECE, "bert", "mobilebert"),
    "SqueezeBertTokenizer": (WORD_PIECE, "bert", "squeezebert"),
    "LayoutLMTokenizer": (WORD_PIECE, "bert", "layoutlm"),
    "LxmertTokenizer": (WORD_PIECE, "bert", "lxmert"),
    "DPRQuestionEncoderTokenizer": (WORD_PIECE, "bert", "dpr"),
    "DPRContextEncoderTokenizer": (WORD_PIECE, "bert", "dpr"),
    "MPNetTokenizer": (WORD_PIECE, "bert", "mpnet"),
    "GPT2Tokenizer": (BYTE_LEVEL, "gpt2", "gpt2"),
    "CodeGenTokenizer": (BYTE_LEVEL, "gpt2", "phi"),
    "GPTNeoXTokenizer": (None, "gpt2", "gpt_neox"),
    "Qwen2Tokenizer": (BYTE_LEVEL, "gpt2", "qwen2"),
    "Qwen3_5Tokenizer": (BYTE_LEVEL, "gpt2", "qwen3_5"),
    "BloomTokenizer": (None, "gpt2", "bloom"),
    "CohereTokenizer": (None, "gpt2", "cohere"),
    "RobertaTokenizer": (BYTE_LEVEL, "roberta", "roberta"),
    "BartTokenizer": (BYTE_LEVEL, "roberta", "bart"),
    "LongformerTokenizer": (BYTE_LEVEL, "roberta", "longformer"),
    "LEDTokenizer": (BYTE_LEVEL, "roberta", "led"),
    "MvpTokenizer": (BYTE_LEVEL, "roberta", "mvp"),
    "DebertaTokenizer": (BYTE_LEVEL, "roberta", "deberta"),
    "CLIPTokenizer": (BYTE_LEVEL, None, "clip"),
    "WhisperTokenizer": (BYTE_LEVEL, "gpt2", "whisper"),
    "LlamaTokenizer": (LLAMA, "llama", "llama"),
    "CodeLlamaTokenizer": (LLAMA, "llama", "llama"),
    "GemmaTokenizer": (LLAMA, "llama", "gemma"),
    "T5Tokenizer": ({"spiece.model": "t5.model"}, "t5", "t5"),
    "XLMRobertaTokenizer": (FAIRSEQ, "xlm-roberta", "xlm-roberta"),
    "CamembertTokenizer": (FAIRSEQ, "xlm-roberta", "camembert"),
    "MBartTokenizer": (FAIRSEQ, "xlm-roberta", "mbart"),
    "MBart50Tokenizer": (FAIRSEQ, None, "mbart"),
    "NllbTokenizer": ({"sentencepiece.bpe.model": "bpe.model"}, "llama", "m2m_100"),
    "DebertaV2Tokenizer": ({"spm.model": "t5.model"}, "t5", "deberta-v2"),
    "AlbertTokenizer": ({"spiece.model": "t5.model"}, "t5", "albert"),
    "PreTrainedTokenizerFast": (None, "gpt2", "falcon"),
    "MarianTokenizer": (
        {"source.spm": "unigram.model", "target.spm": "unigram.model", "vocab.json": "marian.json"},
        None,
        "marian",
    ),
}

RECORDED = [(name, seed) for name in CLASSES for seed in range(20 if name == "LlamaTokenizer" else 4)]

SWITCHES = {
    "Bert MPNet Electra LayoutLM Lxmert DPR": ("do_lower_case", "strip_accents", "tokenize_chinese_chars"),
    "GPT Qwen Bloom Cohere Llama Gemma PreTrained": ("add_bos_token", "add_eos_token"),
    "GPT CodeGen Qwen Bloom Cohere Roberta Bart Longformer LED Mvp Whisper Llama T5 PreTrained": ("add_prefix_space",),
    "Llama T5": ("legacy",),
    "DebertaV2": ("do_lower_case", "split_by_punct"),
    "Albert": ("do_lower_case", "keep_accents"),
    "Nllb": ("legacy_behaviour",),
    "Whisper": ("predict_timestamps",),
}
NEW_TOKENS = ["<|im_start|>", "<|im_end|>", "<image>", "Zork", "[NEW]"]
WORDS = [
    *[
        "It is",
        "a truth",
        "Elizabeth's",
        "DARCY",
        "12345",
        "café",
        "cafe\u0301",
        "ﬁne",
        "中文",
        "中",
        "😀",
        "``so''",
        "1,",
    ],
    *[" ", " ", "  ", "   ", "\n", "\t", ".", "!?", "▁", "zork", "<sep>", "<extra_id_0>", "<extra_id_99>", "de_DE"],
    *["<s>", "</s>", "<unk>", "<pad>", "<mask>", "[CLS]", "[MASK]", "<|endoftext|>", ">>fra<<", ">>x<<", *NEW_TOKENS],
]


def digest(*runs):
    """Four hex digits for some lists of ids."""
    return f"{zlib.crc32(json.dumps(runs).encode()) & 0xFFFF:04x}"


def texts(seed, count=20):
    rng = random.Random(seed)
    made = [
        "".join(rng.choice(["", " "]) + word for word in rng.choices(WORDS, k=rng.randint(1, 4))) for _ in range(count)
    ]
    return ["", " ", "Hello world", " Hello ", "<s>Hi</s> there", "a <mask> b", *made]


def write(folder, class_name, seed):
    """Fill a folder for a class. The seed decides which files it has and what the configs say."""
    rng = random.Random(f"{class_name} {seed}")
    older, converted, model_type = CLASSES[class_name]
    has_json = converted and (not older or seed % 2 or class_name == "Qwen3_5Tokenizer")
    if older and (not has_json or rng.random() < 0.8):
        for name, source in older.items():
            shutil.copyfile(HERE / source, folder / name)
    if has_json:
        if class_name in ("LlamaTokenizer", "PreTrainedTokenizerFast") and rng.random() < 0.3:
            converted = rng.choice(["gpt2", "llama", "roberta"])
        shutil.copyfile(HERE / f"{converted}.tokenizer.json", folder / "tokenizer.json")
    config = {
        "tokenizer_class": class_name + rng.choice(["", "Fast"] if has_json and "Fast" not in class_name else [""])
    }
    for classes, keys in SWITCHES.items():
        if any(word in class_name for word in classes.split()):
            config |= {key: rng.random() < 0.5 for key in keys if rng.random() < 0.5}
    if class_name == "WhisperTokenizer" and rng.random() < 0.5:
        config |= {"language": rng.choice(["english", "zh"]), "task": "transcribe"}
    if "MBart" in class_name and rng.random() < 0.5:
        config["src_lang"] = "de_DE"
    files = {"tokenizer_config.json": config} | _token_files(rng, config)
    if rng.random() < 0.5:
        if class_name == "LlamaTokenizer":
            model_type = rng.choice(["llama", "mistral", "phi3"])
        files["config.json"] = {"model_type": model_type}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def _token_files(rng, config):
    """New tokens, named in one of the ways that versions of transformers have saved them."""

    def flags():
        return {flag: rng.random() < 0.3 for flag in ("lstrip", "rstrip", "normalized")} | {"single_word": False}

    new = rng.sample(NEW_TOKENS, 3)
    named = {}
    if rng.random() < 0.5:
        named["pad_token"] = rng.choice([new[0], "<unk>"])
    if rng.random() < 0.4:
        named["additional_special_tokens"] = new[1:2]
    if rng.random() < 0.15:
        config["extra_special_tokens"] = {"image_token": "<image>"}
    match rng.choice(["roles", "decoder", "older"]):
        case "decoder":
            entries = [{"content": text, "special": rng.random() < 0.6, **flags()} for text in new]
            config["added_tokens_decoder"] = {str(9000 + number): entry for number, entry in enumerate(entries)}
        case "older":
            if "pad_token" in named and rng.random() < 0.5:
                named["pad_token"] = {"content": named["pad_token"], **flags()}
            added = {text: 9000 + number for number, text in enumerate(new)}
            return {"special_tokens_map.json": named, "added_tokens.json": added}
    config |= named
    return {}

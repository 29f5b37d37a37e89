"""Small model folders with configs of many kinds, made from a seed. Only the standard library is used, so that
scripts/record_transformers.py can make the same ones beside each version of transformers."""

import json
import random
import shutil
import zlib
from functools import partial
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
    return [
        "",
        " ",
        "Hello world",
        " Hello ",
        "<s>Hi</s> there",
        "a <mask> b",
        "a\x1f<s>\x1c[NEW]\x1d<image>\x1e",
        *made,
    ]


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


def with_settings(folder, class_name, seed, **settings):
    """Fill a folder for a class, and then put some settings in its config. An odd seed gives it a tokenizer.json."""
    path = write(folder, class_name, seed) / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return folder


def write_mistral(folder, model_type, saved_by, size=100_001, in_sequence=True):
    """Fill a folder whose config has `fix_mistral_regex`. Its own pattern makes each character a chunk."""
    document = json.loads((HERE / "gpt2.tokenizer.json").read_text())
    vocabulary = document["model"]["vocab"]
    vocabulary |= {f"filler{number}": number for number in range(len(vocabulary), size)}
    if in_sequence:
        split = {"type": "Split", "pattern": {"Regex": "."}, "behavior": "Isolated", "invert": False}
        byte_level = document["pre_tokenizer"] | {"use_regex": False}
        document["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [split, byte_level]}
    files = {
        "tokenizer.json": document,
        "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", "fix_mistral_regex": True},
        "config.json": {"model_type": model_type, "transformers_version": saved_by},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def write_wav2vec2(folder, markers, **settings):
    """Fill a folder whose vocabulary has some markers, letters, and one token of two letters."""
    tokens = [*markers, *"abehilortuHIZ", "th"]
    (folder / "vocab.json").write_text(json.dumps({token: number for number, token in enumerate(tokens)}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "Wav2Vec2CTCTokenizer", **settings}))
    return folder


def write_padded(folder, class_name):
    """Fill a folder whose tokenizer.json pads with a token that nothing else names."""
    document = json.loads((HERE / "gpt2.tokenizer.json").read_text())
    padding = {"strategy": "BatchLongest", "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "Hello"}
    (folder / "tokenizer.json").write_text(json.dumps(document | {"padding": padding}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": class_name}))
    return folder


def _with(class_name, seed, **settings):
    return partial(with_settings, class_name=f"{class_name}Tokenizer", seed=seed, **settings)


_FLAGGED = {"__type": "AddedToken", "content": "zork", "lstrip": True, "normalized": False}
_MARKERS = ["<pad>", "<s>", "</s>", "<unk>", "|"]

# The folders whose ids are recorded. Each function fills an empty folder and returns it.
RECORDED = {
    **{
        f"{name}-{seed}": partial(write, class_name=name, seed=seed)
        for name in CLASSES
        for seed in range(20 if name == "LlamaTokenizer" else 4)
    },
    "null-bos": _with("Llama", 0, add_bos_token=None, legacy=None),
    "null-case": _with("Albert", 0, do_lower_case=None, add_prefix_space=None),
    "null-case-in-bert": _with("Bert", 0, do_lower_case=None),
    "null-prefix": _with("Cohere", 1, add_prefix_space=None),
    "null-unknown": _with("DebertaV2", 0, unk_token=None),
    "from-slow": _with("Llama", 5, from_slow=True),
    "from-slow-words": _with("Deberta", 1, from_slow=True, added_tokens_decoder={}),
    "no-tokenizer-file": _with("Qwen2", 1, tokenizer_file=None),
    "no-vocab-file": _with("LED", 1, tokenizer_file=None, vocab_file=None),
    "null-pad": _with("Camembert", 1, from_slow=True, pad_token=None, added_tokens_decoder={}),
    "null-eos": _with("Gemma", 0, eos_token=None),
    "new-cls-in-albert": _with("Albert", 1, cls_token="<sep>"),
    "unknown-id": _with("DebertaV2", 1, unk_id=5),
    "saved-by-5": _with("GPT2", 1, model_specific_special_tokens={"audio_token": "<sep>"}, extra_special_tokens={}),
    "own-roles": _with("Bert", 1, audio_token="<sep>", boi_token=_FLAGGED),
    "other-eos": _with("T5", 1, eos_token="<pad>"),
    "other-cls": _with("DebertaV2", 0, cls_token="<unk>"),
    "ends-in-albert": _with("Albert", 0, add_bos_token=True),
    "no-basic-tokenizer": _with("MPNet", 0, do_basic_tokenize=False, added_tokens_decoder={}),
    "stripping-in-marian": _with("Marian", 0, pad_token=_FLAGGED | {"content": "<s>", "rstrip": True}),
    "split-in-marian": _with("Marian", 0, split_special_tokens=True),
    "padded": partial(write_padded, class_name="PreTrainedTokenizerFast"),
    "padded-neox": partial(write_padded, class_name="GPTNeoXTokenizer"),
    "padded-gpt2": partial(write_padded, class_name="GPT2Tokenizer"),
    "mistral": partial(write_mistral, model_type="mistral", saved_by="4.50.0"),
    "mistral-before-5": partial(write_mistral, model_type="mistral3", saved_by="5.0.0.dev0"),
    "mistral-since-5": partial(write_mistral, model_type="mistral", saved_by="5.0.0"),
    "mistral-small": partial(write_mistral, model_type="mistral", saved_by="4.50.0", size=100_000),
    "mistral-no-sequence": partial(write_mistral, model_type="mistral", saved_by="4.50.0", in_sequence=False),
    "not-mistral": partial(write_mistral, model_type="llama", saved_by="4.57.2"),
    "taken-for-mistral": partial(write_mistral, model_type="llama", saved_by="4.57.3"),
    "wav2vec2": partial(write_wav2vec2, markers=_MARKERS, additional_special_tokens=["<image>"]),
    "wav2vec2-no-ends": partial(write_wav2vec2, markers=["|", "[UNK]", "[PAD]"], unk_token="[UNK]", pad_token="[PAD]"),
    "wav2vec2-delimiter": partial(write_wav2vec2, markers=[*_MARKERS[:4], "_"], word_delimiter_token="_"),
    "wav2vec2-split": partial(write_wav2vec2, markers=_MARKERS, split_special_tokens=True),
}

"""Record what transformers knows and does, since neither of its versions is in the project's environment.

    python scripts/record_transformers.py PYTHON_WITH_VERSION_4 PYTHON_WITH_VERSION_5

This rewrites the tables in engine/mergescope/formats/transformers/facts.json, and the results that
tests/formats/test_model_folders.py expects. Both environments need transformers, sentencepiece and protobuf.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

ROOT = Path(__file__).parents[1]
FOLDERS = ROOT / "tests" / "formats" / "model_folders"
FACTS = ROOT / "engine" / "mergescope" / "formats" / "transformers" / "facts.json"


def tables() -> dict[str, Any]:
    """The tables of the version that is installed."""
    from transformers import __version__
    from transformers.models.auto import tokenization_auto as auto

    if __version__.startswith("4."):
        names = {model_type: fast or slow for model_type, (slow, fast) in auto.TOKENIZER_MAPPING_NAMES.items()}
        return {"class_of_model_type_4": without_fast(names)}

    from transformers.models.mbart50 import tokenization_mbart50
    from transformers.models.nllb import tokenization_nllb
    from transformers.models.whisper import tokenization_whisper

    return {
        "class_of_model_type_5": without_fast(auto.TOKENIZER_MAPPING_NAMES),
        "types_with_wrong_class": sorted(auto.MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS),
        "repositories_with_wrong_class": auto.MODEL_IDS_TO_TOKENIZERS_BACKEND,
        "whisper_languages": list(tokenization_whisper.LANGUAGES),
        "whisper_language_names": tokenization_whisper.TO_LANGUAGE_CODE,
        "mbart50_languages": tokenization_mbart50.FAIRSEQ_LANGUAGE_CODES,
        "nllb_languages": tokenization_nllb.FAIRSEQ_LANGUAGE_CODES,
    }


def without_fast(names: dict[str, str | None]) -> dict[str, str]:
    return {model_type: name.removesuffix("Fast") for model_type, name in names.items() if name}


def results() -> dict[str, str | None]:
    """A digest of the ids of each text for each folder, or None for a folder that does not open."""
    from transformers import AutoTokenizer

    sys.path.insert(0, str(FOLDERS))
    import folders

    recorded: dict[str, str | None] = {}
    for name, write in folders.RECORDED.items():
        with TemporaryDirectory() as folder:
            try:
                tokenizer = AutoTokenizer.from_pretrained(write(Path(folder)))
            except Exception:
                recorded[name] = None
                continue
        plain = {"add_special_tokens": False, "split_special_tokens": True}
        recorded[name] = " ".join(
            folders.digest(tokenizer.encode(text), tokenizer(text, **plain)["input_ids"])
            for text in folders.texts(name)
        )
    return recorded


def write_lines(path: Path, content: dict[str, Any]) -> None:
    """JSON with one line for each key, so that a change is easy to read."""
    lines = [f"{json.dumps(key)}: {json.dumps(value, sort_keys=True)}" for key, value in content.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(python_4: str, python_5: str) -> None:
    old, new = (json.loads(subprocess.check_output([python, __file__])) for python in (python_4, python_5))
    write_lines(FACTS, old["tables"] | new["tables"])
    write_lines(FOLDERS / "recorded.json", {name: [ids, new["results"][name]] for name, ids in old["results"].items()})


if __name__ == "__main__":
    if sys.argv[1:]:
        main(*sys.argv[1:])
    else:
        print(json.dumps({"tables": tables(), "results": results()}))

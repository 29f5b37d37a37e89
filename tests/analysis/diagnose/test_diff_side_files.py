"""Two models whose texts get the same ids may still differ in a setting or a file beside the vocabulary."""

import json
import shutil

import mergescope
from tests.analysis.diagnose.planted import CHATML, END, END_OF_TEXT, START, bpe, chat_folder, write
from tests.formats.model_folders import folders


def bert(path, tokenizer_class, model_type="bert"):
    path.mkdir()
    shutil.copyfile(folders.HERE / "bert.tokenizer.json", path / "tokenizer.json")
    shutil.copyfile(folders.HERE / "vocab.txt", path / "vocab.txt")
    (path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": tokenizer_class}))
    config = {"model_type": model_type, "type_vocab_size": 2 if model_type == "bert" else None}
    (path / "config.json").write_text(json.dumps(config))
    return path


def test_the_template_of_a_processor(tmp_path):
    a = chat_folder(tmp_path / "a", chat_template={"chat_template": CHATML})
    b = chat_folder(tmp_path / "b", chat_template={"chat_template": "Be brief." + CHATML})
    assert "their processors' templates" in mergescope.diff(a, b).summary
    older = chat_folder(tmp_path / "older", processor_config={"chat_template": "Be brief." + CHATML})
    assert "their processors' templates" in mergescope.diff(a, older).summary

    without = chat_folder(tmp_path / "without")
    assert mergescope.diff(a, without).passes
    for path in a, without:
        (path / "config.json").write_text(json.dumps({"vision_config": {}}))
    assert "only A has a chat template in a file that a processor reads" in mergescope.diff(a, without).summary
    saved_again = shutil.copytree(without, tmp_path / "again")
    (saved_again / "chat_template.jinja").write_text(CHATML)
    assert mergescope.diff(without, saved_again).passes


def test_the_tokens_of_infilling(tmp_path):
    a = write(tmp_path / "a.gguf", bpe() | {"fim_pre_token_id": START, "fim_suf_token_id": END_OF_TEXT})
    b = write(tmp_path / "b.gguf", bpe() | {"fim_pre_token_id": END_OF_TEXT, "fim_suf_token_id": START})
    assert "infilling marks its prefix" in mergescope.diff(a, b).summary


def test_stop_strings_that_went_with_their_file(tmp_path):
    a = chat_folder(tmp_path / "a", generation_config={"eos_token_id": END, "stop_strings": ["User:"]})
    b = chat_folder(tmp_path / "b")
    (b / "generation_config.json").unlink()
    (b / "config.json").write_text(json.dumps({"eos_token_id": END}))
    assert mergescope.diff(a, b).stop == "differs"


def test_a_class_that_returns_no_segments(tmp_path):
    result = mergescope.diff(bert(tmp_path / "a", "BertTokenizer"), bert(tmp_path / "b", "DistilBertTokenizer"))
    assert "no `token_type_ids` for B" in result.summary


def test_a_class_that_returns_segments_which_the_model_does_not_take(tmp_path):
    own, other = (bert(tmp_path / name, name, "distilbert") for name in ("DistilBertTokenizer", "BertTokenizer"))
    assert "B returns `token_type_ids`" in mergescope.diff(own, other).summary
    assert "DistilBERT does not take" in mergescope.check(other).markdown()
    assert "DistilBERT does not take" not in mergescope.check(own).markdown()


def test_another_vocabulary_beside_the_same_tokenizer_json(tmp_path):
    a = bert(tmp_path / "a", "BertTokenizer")
    b = bert(tmp_path / "b", "BertTokenizer")
    assert "vocab.txt" not in mergescope.diff(a, b).summary
    lines = (b / "vocab.txt").read_text("utf-8").splitlines()
    (b / "vocab.txt").write_text("\n".join(reversed(lines)), "utf-8")
    assert "B's `vocab.txt` does not fit" in mergescope.diff(a, b).summary


def test_the_target_side_of_a_translator(tmp_path):
    (tmp_path / "a").mkdir()
    a = folders.write(tmp_path / "a", "MarianTokenizer", 0)
    b = shutil.copytree(a, tmp_path / "b")
    assert mergescope.diff(a, b).batch != "differs"
    shutil.copyfile(folders.HERE / "bpe.model", b / "target.spm")
    assert "target.spm" in mergescope.diff(a, b).summary

    french, german = (chat_folder(tmp_path / code, config={"tgt_lang": code}) for code in ("fr_XX", "de_DE"))
    assert mergescope.diff(french, german).batch == "differs"
    assert "not set in B" in mergescope.diff(french, chat_folder(tmp_path / "none")).summary

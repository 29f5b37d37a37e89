"""A repair changes what was wrong, and nothing that worked. `tokenizers` is the judge."""

import json
from dataclasses import replace

import pytest
import tokenizers

import mergescope
from mergescope.analysis.convert import save
from mergescope.formats.sentencepiece.proto import message_class
from mergescope.spec import Stored
from tests.analysis.diagnose.planted import (
    CHATML,
    END,
    END_OF_TEXT,
    SAMPLES,
    START,
    added,
    assert_named,
    bpe,
    chat_folder,
    document,
    edited,
    folder,
    loud,
    read,
    sample_family,
    split_by,
    spm,
    titles,
    with_tokens,
    write,
)
from tests.formats import building
from tests.oracles.common import train_sentencepiece


def stored(path, name):
    return json.loads((path / f"{name}.json").read_text("utf-8"))


def test_stale_ids_are_corrected_without_changing_how_a_pair_is_joined(tmp_path):
    right = tokenizers.Tokenizer.from_str(json.dumps(document()))
    right.post_processor = tokenizers.processors.RobertaProcessing(("<|im_end|>", END), ("<|im_start|>", START))
    stale = json.loads(right.to_str())
    stale["post_processor"]["sep"][1] = END_OF_TEXT
    mergescope.fix(folder(tmp_path / "model", stale), tmp_path / "copy")
    pair = tokenizers.Tokenizer.from_file(str(tmp_path / "copy/tokenizer.json")).encode("a", "b")
    assert (pair.ids, pair.type_ids) == (right.encode("a", "b").ids, right.encode("a", "b").type_ids)


def test_an_embedding_model_keeps_the_token_that_it_pools(tmp_path):
    adding = tokenizers.Tokenizer.from_str(json.dumps(document()))
    adding.post_processor = tokenizers.processors.TemplateProcessing(
        "$A <|im_end|>", special_tokens=[("<|im_end|>", END)]
    )
    model = chat_folder(tmp_path / "model", json.loads(adding.to_str()))
    (model / "config.json").write_text(json.dumps({"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"]}))
    assert "eos-appended" in loud(model)
    (model / "modules.json").write_text('[{"type": "sentence_transformers.models.Pooling"}]')
    assert not loud(model)


def test_a_nested_setting_is_corrected_where_it_stands(tmp_path):
    model = chat_folder(tmp_path / "model", config={"pad_token": "<|endoftext|>"})
    (model / "config.json").write_text(json.dumps({"model_type": "gemma3", "text_config": {"pad_token_id": 9000}}))
    mergescope.fix(model, tmp_path / "copy")
    assert stored(tmp_path / "copy", "config")["text_config"] == {"pad_token_id": END_OF_TEXT}


def test_a_stop_token_that_is_in_use_is_not_replaced(tmp_path):
    template = CHATML.replace("<|im_end|>", "<|fin|>") + "{{ '' if eos_token }}"
    keys = with_tokens(["<|fin|>", "<|call_end|>"], 3, eot_token_id=END + 2, chat_template=template)
    mergescope.fix(write(tmp_path / "model.gguf", keys), tmp_path / "copy.gguf")
    copy = read(tmp_path / "copy.gguf")
    assert (copy["eot_token_id"], copy["eom_token_id"]) == (END + 2, END + 1)


def test_a_base_model_with_a_template_still_declares_its_own_end(tmp_path):
    mergescope.fix(write(tmp_path / "base.gguf", bpe() | {"eos_token_id": END_OF_TEXT}), tmp_path / "copy.gguf")
    copy = read(tmp_path / "copy.gguf")
    assert (copy["eos_token_id"], copy["eom_token_id"]) == (END, END_OF_TEXT)


def test_an_ordinary_token_that_is_typed_as_a_byte_is_retyped(tmp_path):
    model = write(tmp_path / "model.gguf", edited(bpe(), "token_type", {50: 6}))
    assert loud(model)["runtime-refuses"].severity == "error"
    mergescope.fix(model, tmp_path / "copy.gguf")
    assert read(tmp_path / "copy.gguf")["token_type"] == bpe()["token_type"]


def test_a_generation_config_without_stop_ids_overrules_those_of_the_model(tmp_path):
    """transformers 4.57 and 5.27 both run on to the length limit with these files."""
    model = chat_folder(tmp_path / "model", generation_config={"temperature": 0.7})
    (model / "config.json").write_text(json.dumps({"model_type": "llama", "eos_token_id": END}))
    assert "in config.json does not count" in loud(model)["stop-token"].message
    mergescope.fix(model, tmp_path / "copy")
    assert stored(tmp_path / "copy", "generation_config") == {"temperature": 0.7, "eos_token_id": [END]}
    (model / "generation_config.json").unlink()
    assert "stop-token" not in loud(model)


def test_two_repairs_of_one_token_do_not_collide(tmp_path):
    model = chat_folder(tmp_path / "model", config={"mask_token": {"content": "<|endoftext|>"}, "chat_template": None})
    assert {"invalid-setting", "mask-space"} <= set(loud(model))
    mergescope.fix(model, tmp_path / "copy")
    assert stored(tmp_path / "copy", "tokenizer_config")["mask_token"] == "<|endoftext|>"


def test_the_configs_of_a_model_are_not_bent_to_another_models_tokenizer(tmp_path):
    model = chat_folder(tmp_path / "model", generation_config={"eos_token_id": 151_645})
    (model / "config.json").write_text(json.dumps({"model_type": "qwen2", "vocab_size": 151_936}))
    assert [finding.code for finding in mergescope.check(model).errors] == ["embedding-rows"]
    assert mergescope.fix(model).changes == ()


def with_added(*texts):
    entries = [added(END + number, text, special=True) for number, text in enumerate(texts, 1)]
    return {"added_tokens": document()["added_tokens"] + entries}


def test_a_fine_tunes_token_in_a_reserved_slot_is_kept_and_still_stops(tmp_path):
    base = chat_folder(tmp_path / "base", with_added("<|reserved_special_token_0|>"))
    stops = {"eos_token_id": [END, END + 1]}
    tuned = chat_folder(
        tmp_path / "tuned", with_added("<|call|>") | {"normalizer": {"type": "NFD"}}, generation_config=stops
    )
    mergescope.fix(tuned, tmp_path / "copy", like=base)
    copy = tokenizers.Tokenizer.from_file(str(tmp_path / "copy/tokenizer.json"))
    assert (copy.encode("<|call|>").ids, copy.normalizer) == ([END + 1], None)
    assert stored(tmp_path / "copy", "generation_config") == stops

    keys = with_tokens(["<|call|>"], 3, pre="qwen2")
    assert mergescope.fix(write(tmp_path / "tuned.gguf", keys), like=base).tokenizer.id_to_token(END + 1) == "<|call|>"


def test_an_extended_vocabulary_is_not_cut_back_to_its_base(tmp_path):
    extended = with_tokens(["zq"], 1, merges=[*bpe()["merges"], "z q"])
    with pytest.raises(mergescope.MergescopeError, match="extends base with 1 token, such as `zq`"):
        mergescope.fix(write(tmp_path / "model.gguf", extended), like=chat_folder(tmp_path / "base"))


def test_stop_ids_go_into_config_json_if_a_new_file_would_hide_its_other_settings(tmp_path):
    model = chat_folder(tmp_path / "model")
    (model / "generation_config.json").unlink()
    (model / "config.json").write_text(json.dumps({"eos_token_id": END_OF_TEXT, "temperature": 0.6}))
    repair = mergescope.fix(model, like=chat_folder(tmp_path / "base"))
    assert json.loads(repair.files["config.json"]) == {"eos_token_id": END, "temperature": 0.6}
    assert "generation_config.json" not in repair.files


def test_a_reference_repairs_a_token_without_an_id_and_one_that_is_typed_as_unused(tmp_path):
    base = chat_folder(tmp_path / "base")
    entries = [entry | {"id": None} for entry in document()["added_tokens"]]
    assert mergescope.fix(chat_folder(tmp_path / "model", {"added_tokens": entries}), like=base).passes
    mute = write(tmp_path / "model.gguf", edited(bpe(), "token_type", {300: 5}))
    assert "300 decodes to" in mergescope.diff(base, mute).markdown()
    assert mergescope.fix(mute, like=base).diff.decode == "same"


def test_an_eos_that_only_a_config_names_is_no_choice_of_a_fine_tune(tmp_path):
    model = chat_folder(tmp_path / "model", config={"eos_token": "</s>"})
    assert mergescope.fix(model, like=chat_folder(tmp_path / "base")).tokenizer.spec.roles["eos"] == END


def test_a_generation_config_that_cannot_be_read_overrules_nothing(tmp_path):
    """transformers 4.57 and 5.27 both fall back on config.json."""
    model = chat_folder(tmp_path / "model")
    (model / "generation_config.json").write_text("{,}")
    (model / "config.json").write_text(json.dumps({"model_type": "llama", "eos_token_id": END}))
    assert "stop-token" not in loud(model)


def test_a_models_own_pad_does_not_become_eos(tmp_path):
    config = {"architectures": ["LlamaForCausalLM"], "pad_token_id": END_OF_TEXT}
    model = chat_folder(tmp_path / "model", config={"pad_token": "<|im_end|>"})
    (model / "config.json").write_text(json.dumps(config))
    (conflict,) = [finding for finding in mergescope.check(model).findings if finding.code == "id-conflict"]
    assert "Set `pad_token` to `<|endoftext|>`" in conflict.repair
    assert not mergescope.fix(model).changes


def test_a_damaged_name_in_a_reserved_slot_is_no_fine_tunes_token(tmp_path):
    reference = write(tmp_path / "right.gguf", with_tokens(["<|reserved_0|>"], 3))
    damaged = write(tmp_path / "damaged.gguf", with_tokens(["<s><|reserved_0|>"], 3))
    assert mergescope.fix(damaged, like=reference).passes
    tuned = write(tmp_path / "tuned.gguf", with_tokens(["<|call|>"], 3))
    assert "leaves free are kept" in mergescope.fix(tuned, like=reference).markdown()


def test_a_config_beside_a_sentencepiece_model_decides_on_bos(tmp_path):
    original = tmp_path / "original"
    original.mkdir()
    (original / "tokenizer.model").write_bytes(train_sentencepiece(model_type="bpe", byte_fallback=True))
    converted = tmp_path / "a.gguf"
    mergescope.load(original / "tokenizer.model", bos=True).save(converted, lossy=True)
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": False}
    (original / "tokenizer_config.json").write_text(json.dumps(config))
    mergescope.fix(converted, tmp_path / "b.gguf", like=original)
    assert (read(converted)["add_bos_token"], read(tmp_path / "b.gguf")["add_bos_token"]) == (True, False)


def test_integer_scores_become_the_same_floats(tmp_path):
    scores = [int(score) for score in spm()["scores"]]
    path = write(tmp_path / "a.gguf", spm() | {"scores": scores})
    assert_named(path, "reader-support", "warning", "stored as integers", tmp_path / "b.gguf")
    assert [(type(score), score) for score in read(tmp_path / "b.gguf")["scores"]] == [(float, each) for each in scores]


def test_a_run_of_spaces_that_is_also_an_added_token(tmp_path):
    """So it is in Gemma. llama.cpp prints a user-defined token as it is spelled."""
    vocabulary = {"<unk>": 0, "<s>": 1, "</s>": 2, "▁": 3, "a": 4, "▁▁": 5}
    vocabulary |= {f"<0x{byte:02X}>": 6 + byte for byte in range(256)}
    original = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("▁", "▁")], byte_fallback=True))
    original.normalizer = tokenizers.normalizers.Replace(" ", "▁")
    decoders = tokenizers.decoders
    original.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    original.add_special_tokens(["<unk>", "<s>", "</s>"])
    original.add_tokens([tokenizers.AddedToken("▁▁", normalized=False)])
    original.save(str(tmp_path / "tokenizer.json"))
    mergescope.load(tmp_path / "tokenizer.json").save(tmp_path / "a.gguf")
    assert read(tmp_path / "a.gguf")["token_type"][5] == 1
    assert mergescope.load(tmp_path / "a.gguf").decode(original.encode("a  a").ids) == "a  a"
    mistyped = write(tmp_path / "b.gguf", edited(read(tmp_path / "a.gguf"), "token_type", {5: 4}))
    assert mergescope.diff(tmp_path / "tokenizer.json", mistyped).decode == "differs"
    assert mergescope.fix(mistyped, like=tmp_path / "tokenizer.json").passes


def test_scores_that_give_the_references_ids_are_kept(tmp_path):
    path = write(tmp_path / "a.gguf", spm() | {"scores": [2 * score for score in spm()["scores"]]})
    mergescope.load(path).save(tmp_path / "tokenizer.json")
    changes = mergescope.fix(path, like=tmp_path / "tokenizer.json").changes
    assert "tokenizer.ggml.scores" not in [change.key for change in changes]


def test_a_folder_keeps_what_its_gguf_cannot_hold(tmp_path):
    right = tokenizers.Tokenizer.from_str(json.dumps(document()))
    right.normalizer = tokenizers.normalizers.NFC()
    right.post_processor = tokenizers.processors.RobertaProcessing(("<|im_end|>", END), ("<|im_start|>", START))
    right.add_special_tokens([tokenizers.AddedToken("<mask>", lstrip=True)])
    content = json.loads(right.to_str())
    mergescope.load(folder(tmp_path / "right", content)).save(tmp_path / "a.gguf", lossy=True)
    assert not mergescope.fix(tmp_path / "right", like=tmp_path / "a.gguf").changes

    mergescope.fix(folder(tmp_path / "wrong", content | split_by(r"\w")), tmp_path / "copy", like=tmp_path / "a.gguf")
    copy = tokenizers.Tokenizer.from_file(str(tmp_path / "copy/tokenizer.json"))
    texts = ("so the cafe\u0301 <mask>", "is it")
    assert copy.encode(*texts).ids == right.encode(*texts).ids

    lowercasing = folder(tmp_path / "lowercasing", content | {"normalizer": {"type": "Lowercase"}})
    assert (
        mergescope.fix(lowercasing, like=tmp_path / "a.gguf").tokenizer.encode("So").tolist() == right.encode("So").ids
    )


def test_a_rank_file_says_nothing_of_added_tokens(tmp_path):
    ranks = mergescope.load(write(tmp_path / "base.gguf", with_tokens(["<|extra_0|>"], 3)))
    ranks = ranks.replace(about=replace(ranks.spec.about, format="tiktoken", runtime="tiktoken", stored=Stored()))
    tuned = write(tmp_path / "tuned.gguf", with_tokens(["<think>"], 4))
    assert mergescope.fix(tuned, like=ranks).tokenizer.encode("<think>").tolist() == [END + 1]


@pytest.mark.parametrize(
    ("key", "reference"), [("add_prefix_space", "folder"), ("add_prefix_space", "gguf"), ("add_eos_token", "gguf")]
)
def test_a_harmful_setting_that_the_reference_does_not_have(tmp_path, key, reference):
    usual = {"tokenizer_class": "GPT2Tokenizer", "add_bos_token": False}
    like = chat_folder(tmp_path / "right", config=usual) if reference == "folder" else SAMPLES / "byte-level.gguf"
    mergescope.fix(chat_folder(tmp_path / "wrong", config=usual | {key: True}), tmp_path / "copy", like=like)
    assert not stored(tmp_path / "copy", "tokenizer_config").get(key)


def test_a_user_defined_run_of_marks(tmp_path):
    keys = spm() | {
        name: [*spm()[name], value] for name, value in {"tokens": "▁" * 9, "scores": 0.0, "token_type": 4}.items()
    }
    assert_named(write(tmp_path / "a.gguf", keys), "lossy-decode", "warning", "decode to `▁`", tmp_path / "b.gguf")
    assert mergescope.load(tmp_path / "b.gguf").token_bytes(len(spm()["tokens"])) == b" " * 9


def test_a_cased_bert_needs_a_recent_llama_cpp(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\na\nA\n##a\n")
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer", "do_lower_case": false}')
    conversion = save(mergescope.load(tmp_path), tmp_path / "a.gguf", lossy=True)
    assert any("lowercase every text" in note for note in conversion.notes)
    assert "Older builds of llama.cpp lowercase the text for this model" in titles(tmp_path / "a.gguf")


def sentencepiece_folder(path):
    """A model whose first merge by id is its last by score, as the runs of spaces are in Llama 2."""
    path.mkdir()
    model = message_class().FromString(train_sentencepiece(model_type="bpe", byte_fallback=True))
    next(piece for piece in model.pieces if piece.type == 1 and len(piece.piece) > 1).score = -1e9
    (path / "tokenizer.model").write_bytes(model.SerializeToString())
    (path / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer", "add_bos_token": true}')
    return path


@pytest.mark.parametrize(("name", "key"), [("a.gguf", "tokenizer.ggml.scores"), ("a.json", "tokenizer.json: model")])
def test_a_tokenizer_model_in_a_folder_keeps_its_order_of_merges(tmp_path, name, key):
    original = sentencepiece_folder(tmp_path / "original")
    mergescope.load(original, runtime="transformers-4").save(tmp_path / name, lossy=True)
    assert key not in [change.key for change in mergescope.fix(tmp_path / name, like=original).changes]


def test_a_lost_decoder_is_taken_from_a_gguf(tmp_path):
    mergescope.load(SAMPLES / "score-based.gguf").save(tmp_path / "right.json")
    content = json.loads((tmp_path / "right.json").read_text("utf-8"))
    wrong = folder(tmp_path / "wrong", content | {"decoder": None})
    mergescope.fix(wrong, tmp_path / "copy", like=SAMPLES / "score-based.gguf")
    copy = tokenizers.Tokenizer.from_file(str(tmp_path / "copy/tokenizer.json"))
    assert copy.decode(copy.encode("so it\nis").ids) == "so it\nis"


def test_a_folder_takes_a_lost_token_from_a_gguf_and_none_of_its_fillers(tmp_path):
    keys = with_tokens(["<think>", "[PAD4097]"], 4)
    like = write(tmp_path / "a.gguf", edited(keys, "token_type", {END + 2: 5}))
    mergescope.fix(chat_folder(tmp_path / "wrong"), tmp_path / "copy", like=like)
    copy = tokenizers.Tokenizer.from_file(str(tmp_path / "copy/tokenizer.json"))
    assert (copy.encode("<think>").ids, copy.get_vocab_size()) == ([END + 1], END + 2)


def test_the_end_of_a_document_does_not_become_the_end_of_a_turn(tmp_path):
    original = chat_folder(tmp_path / "original", generation_config={"eos_token_id": [END, END_OF_TEXT]})
    changes = mergescope.fix(write(tmp_path / "a.gguf", bpe()), like=original).changes
    assert "tokenizer.ggml.eot_token_id" not in [change.key for change in changes]


def test_vocab_and_merges_say_nothing_against_a_known_pattern(tmp_path, monkeypatch):
    sample_family(monkeypatch, pres=("qwen2",))
    original = folder(tmp_path / "original", tokenizer_config={"tokenizer_class": "GPT2Tokenizer"})
    tokenizers.Tokenizer.from_str(json.dumps(document())).model.save(str(original))
    (original / "tokenizer.json").unlink()
    repair = mergescope.fix(write(tmp_path / "a.gguf", bpe() | {"pre": "qwen2"}), like=original)
    assert "tokenizer.ggml.pre" not in [change.key for change in repair.changes]


def test_a_bert_folder_keeps_its_spelling_beside_a_gguf(tmp_path):
    ids = {word: i for i, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[unused0]", "a", "##b"])}
    path = folder(tmp_path / "a", json.loads(tokenizers.implementations.BertWordPieceTokenizer(ids).to_str()))
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[unused0]", "▁a", "b"]
    roles = {"unknown_token_id": 1, "bos_token_id": 2, "seperator_token_id": 3, "padding_token_id": 0}
    keys = {"model": "bert", "tokens": tokens, "token_type": [3] * 5 + [1] * 3, **roles}
    assert not mergescope.fix(path, like=write(tmp_path / "a.gguf", keys, architecture="bert")).changes


def test_an_rwkv_vocabulary_is_written_with_its_escapes(tmp_path):
    (tmp_path / "vocab.txt").write_bytes(building.rwkv_text())
    source = mergescope.load(tmp_path / "vocab.txt")
    save(source, tmp_path / "a.gguf", lossy=True)
    text = b"abc\n it's \\ \"\xff"
    assert read(tmp_path / "a.gguf")["tokens"][1:12:10] == ["\\x00", "\\n"]
    assert mergescope.load(tmp_path / "a.gguf").encode(text).tolist() == source.encode(text).tolist()
    assert not mergescope.fix(tmp_path / "a.gguf", like=source).changes


@pytest.mark.parametrize("rows", [END + 1, END])
def test_settings_follow_moved_tokens_only_if_the_model_has_shrunk_too(tmp_path, rows):
    model = document()["model"]
    model["vocab"] = {text: token_id for text, token_id in model["vocab"].items() if token_id < END_OF_TEXT - 1}
    model["merges"] = model["merges"][:-1]
    path = chat_folder(tmp_path / "a", {"model": model})
    (path / "config.json").write_text(json.dumps({"model_type": "llama", "vocab_size": rows}))
    assert tokenizers.Tokenizer.from_file(str(path / "tokenizer.json")).token_to_id("<|im_end|>") == END - 1
    was_cut_on_purpose = rows == END
    assert ("A gap in the vocabulary moves the added tokens" in titles(path)) != was_cut_on_purpose
    assert bool(mergescope.fix(path).changes) == was_cut_on_purpose


def test_a_model_that_writes_captions_keeps_its_newline_as_a_stop(tmp_path):
    newline = document()["model"]["vocab"]["Ċ"]
    config = {"architectures": ["Blip2ForConditionalGeneration"], "text_config": {"eos_token_id": newline}}
    assert "stop-token" not in loud(folder(tmp_path / "a", config=config | {"model_type": "blip-2"}))
    config = {"architectures": ["LlamaForCausalLM"], "eos_token_id": newline, "model_type": "llama"}
    assert "stop-token" in loud(folder(tmp_path / "b", config=config))


def test_a_chatml_fine_tune_that_turned_bos_off_keeps_it_off(tmp_path, monkeypatch):
    sample_family(monkeypatch, pres=(bpe()["pre"],), bos="<|endoftext|>")
    as_folder = chat_folder(tmp_path / "a", config={"bos_token": "<|endoftext|>"})
    as_gguf = write(tmp_path / "a.gguf", bpe() | {"bos_token_id": END_OF_TEXT, "add_bos_token": False})
    for tuned in as_folder, as_gguf:
        assert "was trained without it" in loud(tuned)["bos-missing"].message
        assert not mergescope.fix(tuned).changes

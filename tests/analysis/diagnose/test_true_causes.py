"""Where two things differ at once, or a program is right in its own way, the report names the true cause."""

import json
import random

import pytest
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

import mergescope
from tests.analysis.diagnose.planted import CHATML, END, SAMPLES, chat_folder, folder, loud, titles
from tests.oracles.common import chars_map, train_sentencepiece

LETTERS = "▁abcdefgh"


def saved(tokenizer, path):
    return folder(path, json.loads(tokenizer.to_str()))


def unigram(pre_tokenizer, score):
    tokenizer = Tokenizer(models.Unigram([("<unk>", 0.0), *((letter, score) for letter in LETTERS)], 0))
    tokenizer.pre_tokenizer = pre_tokenizer
    return tokenizer


def word_piece(normalizer):
    texts = ["[UNK]", "cafe", "サ", "Hello", *(f"##{letter}" for letter in LETTERS)]
    tokenizer = Tokenizer(models.WordPiece({text: i for i, text in enumerate(texts)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return tokenizer


def test_rounded_scores_are_not_blamed_for_another_split(tmp_path):
    by_word = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    a = saved(unigram(by_word, -1.0), tmp_path / "a")
    b = saved(unigram(pre_tokenizers.Metaspace(), -1.0 - 1e-12), tmp_path / "b")
    result = mergescope.diff(a, b)
    assert result.verdict == "differs"
    assert not [witness for witness in result.witnesses if "scores" in witness.cause]


def test_another_unknown_id_is_not_blamed_on_the_scores_or_the_split(tmp_path):
    a = json.loads(unigram(pre_tokenizers.Metaspace(), -1.0).to_str())
    b = json.loads(unigram(pre_tokenizers.Metaspace(split=False), -1.0 - 1e-12).to_str())
    b["model"]["unk_id"] = 2
    result = mergescope.diff(folder(tmp_path / "a", a), folder(tmp_path / "b", b))
    assert ["no token" in witness.cause for witness in result.witnesses] == [True]


def test_a_fast_and_a_slow_folder_are_compared_under_one_version(tmp_path):
    for name in "fast", "slow":
        (tmp_path / name).mkdir()
        (tmp_path / name / "tokenizer.model").write_bytes(train_sentencepiece(model_type="bpe", byte_fallback=True))
        (tmp_path / name / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "LlamaTokenizer"}))
    mergescope.load(tmp_path / "slow", runtime="sentencepiece").save(tmp_path / "fast/tokenizer.json", lossy=True)
    result = mergescope.diff(tmp_path / "fast", tmp_path / "slow")
    assert result.a.spec.about.runtime == result.b.spec.about.runtime != "transformers"


def test_another_algorithm_leads_a_diff(tmp_path):
    a = word_piece(normalizers.BertNormalizer(lowercase=False))
    b = Tokenizer(models.BPE(a.get_vocab(), [], unk_token="[UNK]"))
    b.pre_tokenizer = pre_tokenizers.Metaspace()
    assert "A is WordPiece and B is" in mergescope.diff(saved(a, tmp_path / "a"), saved(b, tmp_path / "b")).summary


def test_a_program_that_has_the_base_models_tokenizer(tmp_path):
    tokenizer = word_piece(normalizers.BertNormalizer())
    tokenizer.add_special_tokens(["[UNK]"])
    base_ids = tokenizer.encode("cafe [NEW]").ids
    tokenizer.add_special_tokens(["[NEW]"])
    result = mergescope.explain(saved(tokenizer, tmp_path), "cafe [NEW]", base_ids)
    assert result.causes[0].clause.startswith("did not load the tokens that were added")


def test_a_port_that_strips_only_latin_accents(tmp_path):
    right = saved(word_piece(normalizers.BertNormalizer()), tmp_path)
    port = word_piece(normalizers.Sequence([normalizers.NFD(), normalizers.Replace("\u0301", "")]))
    assert "only the accents U+0300" in mergescope.explain(right, "café ザ", port.encode("café ザ").ids).summary


def test_a_character_map_that_tokenizers_applies_otherwise_than_sentencepiece(tmp_path):
    right = Tokenizer(models.Unigram([("<unk>", 0.0), ("フ", -1.0), ("\u309a", -1.0), ("プ", -1.0)], 0))
    right.normalizer = normalizers.Precompiled(chars_map())
    path = saved(right, tmp_path)
    text = "フ\u309a"
    assert "SentencePiece itself gives others" in mergescope.explain(path, text, right.encode(text).ids).summary
    assert "SentencePiece itself does that too" in mergescope.explain(path, text, right.encode("プ").ids).markdown()


def test_a_length_that_a_config_kept_from_training(tmp_path):
    encoder = {"architectures": ["BertModel"]}
    a = folder(tmp_path / "a", tokenizer_config={"model_max_length": 512}, config=encoder)
    b = folder(tmp_path / "b", tokenizer_config={"model_max_length": 512, "max_length": 128}, config=encoder)
    assert set(titles(b)) - set(titles(a)) == {"tokenizer_config.json has a second, lower length limit"}
    assert "Then `max_length` is not set in A and 128 in B" in mergescope.diff(a, b).markdown()


def test_a_template_that_closes_a_call_with_text_for_good(tmp_path):
    template = (
        "{{ tools }}{% for m in messages if m.role != 'tool' %}<|im_start|>{{ m.role }}\n"
        "{{ m.tool_calls | tojson + messages[-1].content if m.tool_calls }}"
        "{{ m.content + '<|im_end|>' if m.content }}{% endfor %}"
        "{{ '<|im_start|>assistant\n' if add_generation_prompt and messages[-1].role != 'tool' }}"
    ).replace("messages[-1].content", "messages[2:] | map(attribute='content') | join")
    assert "if the call came with text" in " ".join(titles(chat_folder(tmp_path, config={"chat_template": template})))


def test_a_crash_in_a_template_names_its_line_and_what_it_lacks():
    template = CHATML + "\n{% for m in messages if m.role == 'tool' %}\n{{ 'From ' + m.get('name') }}{% endfor %}"
    messages = [{"role": "user", "content": "Hi"}, {"role": "tool", "content": "Rain"}]
    line = template.count("\n") + 1
    with pytest.raises(mergescope.MergescopeError, match=rf"line {line} of the template.*the tool's `name`"):
        mergescope.chat(SAMPLES / "byte-level.gguf", messages, template=template)


def test_a_question_without_a_generation_prompt():
    result = mergescope.chat(SAMPLES / "byte-level.gguf", add_generation_prompt=False)
    assert "To get an answer, set it to true" in " ".join(result.remarks)


def test_a_stream_that_loses_one_space():
    model = mergescope.load(SAMPLES / "byte-level.json")
    result = mergescope.explain(model, ids=model.encode("so it is with the"), decoded="so it iswith the")
    assert [cause.code for cause in result.causes] == ["lost-space"]


def test_a_port_that_splits_at_spaces_and_skips_the_byte_level_step():
    port = Tokenizer.from_file(str(SAMPLES / "byte-level.json"))
    port.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    text = "it is a café in the town"
    result = mergescope.explain(SAMPLES / "byte-level.json", text, port.encode(text).ids)
    assert [cause.code for cause in result.causes] == ["byte-alphabet"]


def test_a_trailing_space_is_not_blamed_on_legacy(tmp_path):
    by_word = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    ids = unigram(pre_tokenizers.Metaspace(), -1.0).encode("a b ").ids
    assert "legacy" not in mergescope.explain(saved(unigram(by_word, -1.0), tmp_path), "a b ", ids).summary


def test_padding_with_another_token_than_pad(tmp_path):
    model = mergescope.load(chat_folder(tmp_path, config={"pad_token": "<|endoftext|>"}))
    assert "where PAD is `<|endoftext|>`" in mergescope.explain(model, "so", [*model.encode("so"), 0, 0, 0]).summary


@pytest.mark.parametrize(("symbol", "is_named"), [("'<n>'", True), ("['<n>'", True), ("<n>", False), ("'", False)])
def test_a_symbol_with_its_quotation_marks(tmp_path, symbol, is_named):
    (path := tmp_path / "a.model").write_bytes(train_sentencepiece(user_defined_symbols=[symbol]))
    assert ("A symbol was stored with its quotation marks" in titles(path)) == is_named


def test_a_template_for_text_is_given_an_image():
    parts = [{"type": "text", "text": "What is it?"}, {"type": "image"}]
    with pytest.raises(mergescope.MergescopeError, match="without images"):
        mergescope.chat(
            SAMPLES / "byte-level.gguf",
            [{"role": "user", "content": parts}],
            template="{{ '>' + messages[0].content }}",
        )


def test_a_stop_token_that_only_one_side_suppresses(tmp_path):
    b = chat_folder(tmp_path / "b", generation_config={"eos_token_id": END, "suppress_tokens": [END]})
    assert mergescope.diff(chat_folder(tmp_path / "a"), b).stop == "differs"


def test_a_call_of_a_tool_that_a_variable_lists(tmp_path):
    calls = "{% for m in messages %}{% for call in m.tool_calls or [] %}BODY{% endfor %}{% endfor %}"
    listed = "{{ 'Built in' if builtin_tools is iterable and call.function.name in builtin_tools }}"
    a = chat_folder(tmp_path / "a", config={"chat_template": CHATML + calls.replace("BODY", listed)})
    assert mergescope.diff(a, chat_folder(tmp_path / "b")).chat == "differs"


def llama_folder(path, **config):
    """A tokenizer.json with the dummy space in its normalizer, which transformers 5 moves to the pre-tokenizer."""
    path.mkdir()
    mergescope.load(SAMPLES / "score-based.gguf").save(path / "tokenizer.json", lossy=True)
    (path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "LlamaTokenizer", **config}))
    return path


def test_same_names_a_version_of_transformers_that_dissents(tmp_path):
    path = llama_folder(tmp_path / "a")
    result = mergescope.diff(path, path / "tokenizer.json")
    assert result.verdict == "same"
    assert "transformers 5 reads A otherwise" in result.summary


def test_two_versions_that_add_another_bos(tmp_path):
    assert "BOS or EOS that is added" in loud(llama_folder(tmp_path / "a", bos_token="<unk>"))["loader-class"].message


def encoder(path, **files):
    tokenizer = word_piece(normalizers.BertNormalizer())
    tokenizer.add_special_tokens(["[SEP]"])
    tokenizer.post_processor = processors.TemplateProcessing(
        "$A [SEP]", None, [("[SEP]", tokenizer.token_to_id("[SEP]"))]
    )
    return folder(path, json.loads(tokenizer.to_str()), **files) / "tokenizer.json", tokenizer


def test_a_cut_that_takes_the_closing_token_away(tmp_path):
    path, oracle = encoder(tmp_path)
    text = "cafe " * 20
    assert "lost the closing token" in mergescope.explain(path, text, oracle.encode(text).ids[:8]).summary
    oracle.enable_truncation(8)
    assert "lost" not in mergescope.explain(path, text, oracle.encode(text).ids).summary


@pytest.mark.parametrize(("words", "is_too_long"), [(15, False), (16, True)])
def test_right_ids_that_are_too_many_for_the_model(tmp_path, words, is_too_long):
    path, oracle = encoder(tmp_path, config={"model_type": "bert", "max_position_embeddings": 16})
    text = " ".join(["cafe"] * words)
    assert ("crashes on more than 16" in mergescope.explain(path, text, oracle.encode(text).ids).summary) == is_too_long


def test_a_folder_that_pools_its_last_token(tmp_path):
    assert "EOS is never added" not in titles(folder(tmp_path))
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_lasttoken": True}))
    assert "EOS is never added" in titles(tmp_path)


@pytest.mark.parametrize(("least", "is_named"), [(512, True), (10, False)])
def test_a_least_length_that_keeps_eos_away(tmp_path, least, is_named):
    path = chat_folder(tmp_path, generation_config={"eos_token_id": END, "min_length": least, "max_length": 512})
    assert ("stop-token" in loud(path)) == is_named


def test_a_splitter_that_repeats_some_text():
    model = mergescope.load(SAMPLES / "byte-level.json")
    result = mergescope.explain(model, "Hello there\n12 apples", model.encode("Hello there\nHe12 apples"))
    assert "repeats a part of the text" in result.causes[0].advice


def byte_level():
    return Tokenizer.from_file(str(SAMPLES / "byte-level.json"))


def test_a_program_that_keeps_its_tokens_as_strings():
    text = "It is 🦜 ☂ so"
    ids = [i for i in byte_level().encode(text).ids if "\ufffd" not in byte_level().decode([i])]
    result = mergescope.explain(SAMPLES / "byte-level.json", text, ids)
    assert "only a part of a character" in " ".join(cause.clause for cause in (*result.causes, *result.alternatives))


def test_parts_that_are_all_read_from_the_start():
    ids = byte_level().encode("A<|im_end|>A<|im_end|>A").ids
    result = mergescope.explain(SAMPLES / "byte-level.json", "A<|im_end|>B<|im_end|>C", ids)
    assert "after each added token from the start of the input" in result.summary


def test_ids_that_are_mostly_right_are_not_another_vocabulary():
    ids = byte_level().encode("A<|im_end|>Q<|im_end|>Z").ids
    result = mergescope.explain(SAMPLES / "byte-level.json", "A<|im_end|>B<|im_end|>C", ids)
    assert "another tokenizer" not in result.summary


def test_word_pieces_that_are_matched_from_the_end(tmp_path):
    (tmp_path / "vocab.txt").write_text("[UNK]\n[CLS]\n[SEP]\nv\nvega\n##n\n##egan\n##e\n##g\n##a")
    result = mergescope.explain(tmp_path / "vocab.txt", "vegan", ["v", "##egan"])
    assert result.causes[0].clause == "matched the pieces of a word from its end"


def test_no_ids_at_all_are_blamed_on_no_stage():
    assert "gave no ids for the text" in mergescope.explain(SAMPLES / "byte-level.json", "It is 2024", []).summary


def test_padding_with_a_token_of_the_text():
    ids = byte_level().encode("Hi").ids
    result = mergescope.explain(SAMPLES / "byte-level.json", "Hi", [*ids, 0, 0, 0, 0])
    assert "would also hide each real `‹00›` (0)" in result.causes[0].advice


def test_a_reply_needs_the_tags_of_its_channels(tmp_path):
    tokenizer = byte_level()
    tokenizer.add_special_tokens(["<|channel>", "<channel|>"])
    ids = tokenizer.encode("<|channel>Hm<channel|>Four").ids
    result = mergescope.explain(saved(tokenizer, tmp_path), ids=ids, decoded=tokenizer.decode(ids))
    assert [cause.code for cause in result.causes] == ["special-skipped"]


def test_a_speech_model_joins_the_spaces_around_what_it_leaves_out(tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps({"<pad>": 0, "<unk>": 1, "|": 2, "H": 3, "I": 4}))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "Wav2Vec2CTCTokenizer"}))
    assert mergescope.explain(tmp_path, ids=[3, 1, 2, 1, 2, 4], decoded="H I").verdict == "right"


def with_byte_fallback(letters):
    texts = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *letters]
    tokenizer = Tokenizer(models.BPE({text: i for i, text in enumerate(texts)}, [], byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    return tokenizer


def test_a_vocabulary_without_the_mark_of_a_space(tmp_path):
    assert "There is no token for a space" in titles(saved(with_byte_fallback("ab"), tmp_path / "a"))
    assert "There is no token for a space" not in titles(saved(with_byte_fallback("▁ab"), tmp_path / "b"))


def test_byte_tokens_that_were_trained_as_special_tokens(tmp_path):
    tokenizer = with_byte_fallback("▁ab")
    assert "hidden-token" not in loud(saved(tokenizer, tmp_path / "a"))
    tokenizer.add_special_tokens([f"<0x{byte:02X}>" for byte in range(256)])
    assert "0x" not in tokenizer.decode(tokenizer.encode("a世").ids)
    assert loud(saved(tokenizer, tmp_path / "b"))["hidden-token"].evidence["count"] == 256


def test_a_table_that_takes_two_spellings_for_one_key(tmp_path):
    words = {"[UNK]": 0, "c\u00f3": 1, "m\u00e8o": 2, "co\u0301": 3}
    tokenizer = Tokenizer(models.WordPiece(words, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    assert "looks alike" in mergescope.explain(saved(tokenizer, tmp_path), "c\u00f3 m\u00e8o", [3, 2]).summary


def test_special_tokens_that_were_added_to_a_list_are_named():
    tokenizer = mergescope.load(SAMPLES / "score-based.gguf")
    ids = tokenizer.encode("so it is").tolist()
    tokens = [tokenizer.id_to_token(token_id) for token_id in ids]
    assert "were added to yours" in mergescope.explain(tokenizer, "so it is", tokens[1:]).markdown()
    assert "were added to yours" not in mergescope.explain(tokenizer, "so it is", tokens).markdown()


def test_a_character_that_is_dropped_between_two_that_then_merge(tmp_path):
    tokenizer = Tokenizer(models.BPE({"a": 0, "b": 1, "ab": 2}, [("a", "b")]))
    tokenizer.add_special_tokens(["<€>"])
    text = "a€éb<€>a"
    ids = tokenizer.encode(text).ids
    assert ids == [2, 3, 0]
    model = mergescope.load(saved(tokenizer, tmp_path))
    assert model.trace(text).dropped.tolist() == [[1, 6]]
    assert "has no token for `€é`, and drops it" in mergescope.explain(model, text, ids).summary


def test_a_dummy_space_before_a_newline():
    model = mergescope.load(SAMPLES / "score-based.gguf")
    assert "a dummy space after `</s>`" in mergescope.explain(model, "so</s>\n", model.encode("so</s>\n")).summary


def test_a_text_with_its_own_bos_needs_no_other():
    model = mergescope.load(SAMPLES / "score-based.gguf")
    result = mergescope.explain(model, "<s>so it is", model.encode("<s>so it is", False, False))
    assert [cause.code for cause in result.causes] == ["special-as-text"]


@pytest.mark.parametrize(
    ("text", "words"), [("The end of the day", "are two tokens"), ("so  it", "the last of several spaces to `␣it`")]
)
def test_what_surprises_a_newcomer(text, words):
    result = mergescope.explain(SAMPLES / "byte-level.json", text, byte_level().encode(text).ids)
    assert words in " ".join(result.notes)


def test_padding_that_comes_before_the_closing_token(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\nso\nit")
    result = mergescope.explain(tmp_path / "vocab.txt", "so it", [2, 4, 5, 0, 0, 0, 3])
    assert "and only then added `[SEP]`" in result.summary


@pytest.mark.parametrize(("stops", "is_named"), [([END - 2, END], True), ([END, END - 2], False)])
def test_a_list_of_stops_whose_first_does_not_end_a_turn(tmp_path, stops, is_named):
    path = chat_folder(tmp_path, generation_config={"eos_token_id": stops})
    assert ("Programs that keep only the first stop id run on" in titles(path)) == is_named


@pytest.mark.parametrize("seed", range(5))
def test_the_tokens_spell_all_but_what_a_trace_calls_dropped(tmp_path, seed):
    chance = random.Random(seed)
    tokenizer = Tokenizer(models.BPE())
    if seed % 2:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    corpus = ["".join(chance.choices("abé ", k=40)) for _ in range(20)]
    tokenizer.train_from_iterator(corpus, trainers.BpeTrainer(vocab_size=40, show_progress=False))
    model = mergescope.load(saved(tokenizer, tmp_path))
    for _ in range(50):
        text = "".join(chance.choices("abé x€", k=12))
        kept = bytearray(text.encode())
        for start, end in reversed(model.trace(text).dropped.tolist()):
            del kept[start:end]
        assert kept == b"".join(map(model.token_bytes, tokenizer.encode(text).ids))


def test_ids_that_were_padded_on_the_left_and_then_sliced():
    ids = byte_level().encode("It is a truth that a man must be in want").ids
    result = mergescope.explain(SAMPLES / "byte-level.json", byte_level().decode(ids), [END] * 3 + ids[:-3])
    assert "on the left with `<|im_end|>`" in result.summary
    assert "cut them to the text's length" in result.summary


def test_a_lost_last_special_token_is_no_truncation():
    result = mergescope.explain(SAMPLES / "byte-level.json", "It is so<|im_end|>", byte_level().encode("It is so").ids)
    assert [cause.code for cause in result.causes] == ["eos"]
    other = mergescope.explain(SAMPLES / "byte-level.json", "So<|im_end|>", byte_level().encode("So<|im_start|>").ids)
    assert "left out the special token" not in other.summary


def test_a_word_that_is_cut_at_its_vowel_signs():
    result = mergescope.explain(SAMPLES / "byte-level.json", "हिन्दी", byte_level().encode("हिन्दी").ids)
    assert "counts no combining mark as a letter" in result.summary
    assert mergescope.explain(SAMPLES / "byte-level.json", "हिन्दी", []).verdict == "unexplained"


def test_a_pair_whose_second_text_was_left_out(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\nso\nit")
    result = mergescope.explain(tmp_path / "vocab.txt", "so it[SEP]it so", [2, 4, 5, 3])
    assert [cause.clause for cause in result.causes] == ["encoded only the first text of the pair"]


def test_the_ids_of_another_training_are_not_taken_for_another_text(tmp_path):
    marks = ["[UNK]", "[CLS]", "[SEP]", ",", "!", "?"]
    (tmp_path / "vocab.txt").write_text("\n".join([*marks, "hello", "how", "are", "list", "仇", "侻"]), "utf-8")
    result = mergescope.explain(tmp_path / "vocab.txt", "hello, how! are?", [1, 11, 3, 9, 4, 10, 5, 2])
    assert result.verdict == "unexplained"
    assert "another tokenizer's vocabulary" in result.summary


def test_a_lone_surrogate():
    text = "a\udbc0b".encode(errors="surrogatepass")
    result = mergescope.explain(SAMPLES / "byte-level.json", text, byte_level().encode("a\ufffdb").ids)
    assert [cause.clause for cause in result.causes] == ["replaced each lone surrogate with U+FFFD"]
    assert "the lone surrogate U+DBC0" in result.summary


@pytest.mark.parametrize(("text", "is_named"), [("a <SUF>\r", True), ("a <SUF>\n", False)])
def test_a_marker_that_merging_fails_to_build(tmp_path, text, is_named):
    merges = [(">", "\r"), ("▁", "<"), ("▁<", "S"), ("▁<S", "U"), ("▁<SU", "F"), ("▁<SUF", ">")]
    pieces = [*"a▁<SUF>\r\n", *map("".join, merges)]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, merges))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    summary = mergescope.explain(saved(tokenizer, tmp_path), text, tokenizer.encode(text).ids).summary
    assert ("the text beside `<SUF>` keeps it from" in summary) == is_named


def test_a_symbol_that_a_pattern_lacks(tmp_path):
    def with_symbols(members):
        tokenizer = Tokenizer(models.BPE({"a": 0, " ": 1, "~": 2, " ~": 3}, [(" ", "~")]))
        tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(rf" ?[{members}]+|\s+|\w+"), "isolated")
        return tokenizer

    ids = with_symbols("$+").encode("a ~").ids
    assert "`~` as a symbol" in mergescope.explain(saved(with_symbols(r"\p{S}"), tmp_path), "a ~", ids).summary


def test_a_prompt_for_infilling_needs_no_chat_template(tmp_path):
    tokenizer = byte_level()
    tokenizer.add_special_tokens(["<|fim_middle|>", "<|file_sep|>"])
    path = chat_folder(tmp_path, json.loads(tokenizer.to_str()))
    notes = " ".join(mergescope.explain(path, "a<|fim_middle|>", tokenizer.encode("a<|fim_middle|>").ids).notes)
    assert "`<|file_sep|>`" in notes
    assert "template" not in notes


@pytest.mark.parametrize(("stop", "names"), [(END, (f"`<|im_end|>` ({END})",)), (END - 2, ())])
def test_a_clean_check_says_where_generation_stops(tmp_path, stop, names):
    path = chat_folder(tmp_path, generation_config={"eos_token_id": stop})
    (path / "config.json").write_text(json.dumps({"architectures": ["LlamaForCausalLM"]}))
    assert mergescope.check(path).stop_tokens == names

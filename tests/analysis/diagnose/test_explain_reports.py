"""The kinds of question that people bring to `explain`. The wrong answers come from `tokenizers`, set up wrongly."""

import json

import pytest
import tokenizers
from tokenizers import normalizers, pre_tokenizers, processors

import mergescope
from tests.analysis.diagnose.planted import SAMPLES, document, folder, id_of, sample_family, split_by, spm

BYTE_LEVEL = SAMPLES / "byte-level.json"
SCORED = SAMPLES / "score-based.gguf"
TEXT = "The sisters' café (in 2020) is a brutalist one."


def oracle():
    return tokenizers.Tokenizer.from_str(json.dumps(document()))


def codes(source, text, ids):
    return [cause.code for cause in mergescope.explain(source, text, ids).causes]


def test_a_missing_byte_level_step():
    program = oracle()
    program.pre_tokenizer = pre_tokenizers.Metaspace(split=False)
    assert codes(BYTE_LEVEL, TEXT, program.encode(TEXT).ids) == ["byte-alphabet"]


@pytest.mark.parametrize(
    ("received", "words"),
    [
        (TEXT.replace("é", "e"), "removed accents"),
        (TEXT.replace("2020", ""), "dropped digits"),
        (TEXT.replace("(", "").replace(")", ""), "dropped `(` (U+0028) and `)` (U+0029)"),
        (TEXT.replace("'", "’"), "`’` in place of `'`"),
        (TEXT.replace("'", "&#x27;"), "HTML's escapes"),
        (f"User: {TEXT}\nBot:", "`User:␣` before it and `↵Bot:` after it"),
        (TEXT.replace("(", "\\("), "`\\` put in before `(in"),
        (TEXT.replace(" is", ""), "left out before"),
        (TEXT.replace("brutalist", "very old"), "`very␣old` in place of `brutalist`"),
        (TEXT.encode().decode("gbk"), "as GBK"),
    ],
)
def test_another_text(received, words):
    result = mergescope.explain(BYTE_LEVEL, TEXT, oracle().encode(received).ids)
    assert result.verdict == "explained"
    assert words in result.summary


def test_id_zero_for_each_byte_that_was_not_found():
    assert codes(BYTE_LEVEL, "the€ so", [*oracle().encode("the").ids, 0, 0, 0, *oracle().encode(" so").ids]) == [
        "byte-alphabet"
    ]


def test_a_lost_last_token_is_not_taken_for_truncation():
    assert codes(BYTE_LEVEL, "so the sister ", oracle().encode("so the sister").ids) == ["other-text"]


def test_a_lone_dummy_space_and_a_character_in_bytes_are_pointed_out():
    scored = mergescope.load(SCORED)
    summary = mergescope.explain(scored, "🦙", scored.encode("🦙")).summary
    assert "is the dummy space" in summary
    assert "the bytes of `🦙` are spread" in summary


def test_a_word_that_one_wrong_id_would_give_is_shown_but_not_given_a_cause():
    result = mergescope.explain(BYTE_LEVEL, TEXT, oracle().encode(TEXT.replace(" is", " was")).ids)
    assert result.verdict == "unexplained"
    assert "␣was" in result.summary


def test_ids_of_another_vocabulary():
    result = mergescope.explain(BYTE_LEVEL, TEXT, mergescope.load(SCORED).encode(TEXT))
    assert "another tokenizer's vocabulary" in result.summary


@pytest.mark.parametrize("added", ["<|tool|>", "café"])
def test_an_added_token_that_only_the_program_has(added):
    program = oracle()
    program.add_tokens([added])
    text = f"in the{added} now"
    result = mergescope.explain(BYTE_LEVEL, text, program.encode(text).ids)
    assert f"matched `{added}` ({program.token_to_id(added)}) as an added token" in result.summary


def test_one_special_token_is_read_as_text():
    program = tokenizers.Tokenizer.from_str(json.dumps(document() | {"added_tokens": []}))
    ids = [*oracle().encode("<|im_start|>").ids, *program.encode("the<|im_end|>").ids]
    assert "read `<|im_end|>`" in mergescope.explain(BYTE_LEVEL, "<|im_start|>the<|im_end|>", ids).summary


def test_a_special_token_with_another_id_is_not_called_missing():
    result = mergescope.explain(BYTE_LEVEL, "so<|im_end|>", [*oracle().encode("so").ids, 5000])
    assert "gave id 5000 for `<|im_end|>`" in result.summary


def test_a_skipped_line_of_the_vocabulary():
    ids = [i - 1 if i > 250 else i for i in oracle().encode(TEXT).ids]
    assert "skips a line" in mergescope.explain(BYTE_LEVEL, TEXT, ids).summary


def test_truncation_from_the_left():
    ids = oracle().encode(TEXT * 5).ids[-40:]
    assert "from the left" in mergescope.explain(BYTE_LEVEL, TEXT * 5, ids).summary


def test_byte_tokens_in_place_of_characters():
    ids = [id_of(token, spm()) for token in ("<s>", "▁the", "<0x2C>", "▁so")]
    assert "tokens of their own" in mergescope.explain(SCORED, "the, so", ids).summary


def test_right_answers_that_another_form_or_version_would_change(tmp_path):
    assert "decomposed" in mergescope.explain(BYTE_LEVEL, "e\u0301", oracle().encode("e\u0301").ids).summary
    scored = mergescope.load(SCORED)
    assert "starts with a space" in mergescope.explain(scored, " the", scored.encode(" the")).summary
    tidying = folder(tmp_path, tokenizer_config={"clean_up_tokenization_spaces": True})
    assert "transformers 4" in mergescope.explain(tidying, ids=oracle().encode("so ,").ids, decoded="so ,").summary


def test_merging_from_graphemes():
    tokens = ("<s>", "▁", "<0x65>", "<0xCC>", "<0x81>")
    ids = [id_of(token, spm()) for token in tokens]
    assert "graphemes" in mergescope.explain(SCORED, "e\u0301", ids).summary


def test_whitespace_beside_an_added_token_is_described_as_the_ids_have_it(tmp_path):
    program = oracle()
    program.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.ByteLevel()])
    reference = folder(tmp_path, json.loads(program.to_str()))
    for text, words in ("<|im_end|> <|im_end|>", "throws away the whitespace"), ("<|im_end|>so", "a dummy space after"):
        assert words in mergescope.explain(reference, text, program.encode(text).ids).summary


def test_a_token_that_was_not_found():
    first, _, *rest = oracle().encode("so the sister").ids
    result = mergescope.explain(BYTE_LEVEL, "so the sister", json.dumps([first, None, *rest]))
    assert "found no id for" in result.summary


def test_tokens_in_place_of_ids():
    assert mergescope.explain(BYTE_LEVEL, TEXT, oracle().encode(TEXT).tokens).verdict == "right"
    assert mergescope.explain(SCORED, "the so", "['▁the', '▁so']").verdict == "right"
    assert codes(SCORED, "the so", '["the", " so"]') == ["dummy-space"]
    with pytest.raises(mergescope.MergescopeError, match="`zzzq` is not a token"):
        mergescope.explain(SCORED, "the", "['zzzq']")


def test_ends_with_ordinary_ids():
    scored = mergescope.load(SCORED)
    body = scored.encode("the sister", add_special=False).tolist()
    assert codes(scored, "the sister", [1000, *body]) == ["bos"]
    assert codes(BYTE_LEVEL, "the", [*oracle().encode("the").ids, 0, 0, 0, 0]) == ["padding"]


def test_parts_that_were_encoded_apart():
    scored = mergescope.load(SCORED)
    ids = [*scored.encode("so the"), *scored.encode("(sister) is", add_special=False)]
    assert codes(scored, "so the(sister) is", [int(i) for i in ids]) == ["in-parts"]


def test_the_narrower_of_two_mistakes_comes_first():
    scored = mergescope.load(SCORED)
    summary = mergescope.explain(scored, " the", scored.encode("the")).summary
    assert "Most likely, the program added no dummy space to a text that starts with a space" in summary
    ids = oracle().encode("so .").ids
    assert mergescope.explain(BYTE_LEVEL, ids=ids[-1:], decoded=".").causes[0].code == "tidied-punctuation"


def test_a_missing_bos_does_not_hide_where_the_text_goes_wrong():
    scored = mergescope.load(SCORED)
    ids = scored.encode("so the the sister", add_special=False).tolist()
    result = mergescope.explain(scored, "so the the Sister", ids)
    assert result.position == 3
    assert result.summary.index("lowercased") < result.summary.index("did not add")


def test_right_ids_say_what_the_tokenizer_itself_does(tmp_path):
    program = oracle()
    program.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
    program.add_tokens([tokenizers.AddedToken("<w>", single_word=True), tokenizers.AddedToken("<r>", rstrip=True)])
    reference = folder(tmp_path, json.loads(program.to_str()))
    for text, words in {
        "the ﬁrst": "turns `ﬁ` into `fi` (NFKC normalization)",
        "a<w>": "`single_word`",
        "<r>\nso": "swallows the newline after it",
        "<r> so": "swallows the whitespace after it",
        "the": "These are the right ids.",
    }.items():
        result = mergescope.explain(reference, text, program.encode(text).ids)
        assert result.verdict == "right"
        assert words in result.summary


@pytest.mark.parametrize(
    ("printed", "code"),
    [
        ("the</s> so é é", "added-token-spaces"),
        ("the</s>so \ufffd é", "token-by-token"),
        ("the</s>so é <0xC3><0xA9>", "byte-names"),
        ("the</s>so▁é é", "marks-left-in"),
        ("the</s>so Ã© Ã©", "text-encoding"),
        ("the</s>soso é é", "repeated-text"),
        ("the</s>so ? ?", "text-encoding"),
    ],
)
def test_decoding(printed, code):
    tokens = ("▁the", "</s>", "s", "o", "▁", "<0xC3>", "<0xA9>", "▁", "<0xC3>", "<0xA9>")
    result = mergescope.explain(SCORED, ids=[id_of(token, spm()) for token in tokens], decoded=printed)
    assert [cause.code for cause in result.causes] == [code]


def test_an_unexplained_text_is_traced_to_its_token():
    ids = oracle().encode("so the sister").ids
    summary = mergescope.explain(BYTE_LEVEL, ids=ids, decoded="so thy sister").summary
    assert "At the token `␣the`" in summary
    assert "`y` in place of `e`" in summary


def test_a_sentencepiece_vocabulary_taken_for_a_byte_level_one():
    letters = [id_of(letter, spm()) for letter in "thesister"]
    assert "lost the spaces and made no merges" in mergescope.explain(SCORED, "the sister", [1, *letters]).summary


def test_bytes_that_were_dropped_after_the_split():
    ids = [i for part in ("so", " ", " ", ",", " the") for i in oracle().encode(part).ids]
    assert "dropped those bytes" in mergescope.explain(BYTE_LEVEL, "so à 東, the", ids).summary


def test_one_extra_cut_is_described_without_being_called_the_cause():
    ids = [*oracle().encode("it was very acknow").ids, *oracle().encode("ledged so").ids]
    result = mergescope.explain(BYTE_LEVEL, "it was very acknowledged so", ids)
    assert result.verdict == "unexplained"
    assert "in two parts, cut after `it␣was␣very␣acknow`" in result.summary


@pytest.mark.parametrize(
    ("source", "text", "words"),
    [
        (BYTE_LEVEL, "<|0.00|>so", "`<|0.00|>` is no token"),
        (SCORED, "her", "stands only for a part of a word"),
        (SCORED, "so it is", "puts `<s>` (1) before every text"),
    ],
)
def test_what_else_may_surprise_in_right_ids(source, text, words):
    assert words in mergescope.explain(source, text, mergescope.load(source).encode(text)).markdown()


def test_decoding_by_a_shifted_table_is_suggested():
    ids = oracle().encode(" The sisters were very happy together again").ids
    result = mergescope.explain(BYTE_LEVEL, ids=ids, decoded=oracle().decode([i - 7 for i in ids]))
    assert "7 too low" in result.summary


def test_the_space_after_llama_2s_bos_in_another_vocabulary():
    ids = [*oracle().encode("so it").ids, 1, *oracle().encode(" is so").ids]
    decoded = oracle().decode(ids).replace(" is", "is")
    assert "space after id 1" in mergescope.explain(BYTE_LEVEL, ids=ids, decoded=decoded).summary


def test_a_byte_token_for_a_character_that_has_its_own():
    assert "is a byte token" in mergescope.explain(SCORED, ids=[id_of("<0x61>", spm())], decoded="a").summary


def test_a_prompt_with_its_own_bos_needs_no_second():
    ids = mergescope.load(SCORED).encode("<s>so it is", add_special=False)
    assert mergescope.explain(SCORED, "<s>so it is", ids).verdict == "right"


def test_a_loss_in_one_place_comes_with_a_text_to_confirm_it():
    thin = mergescope.explain(BYTE_LEVEL, "in2020so", oracle().encode("inso").ids)
    assert "other mistakes could do the same" in thin.summary
    assert "To be sure" in thin.notes[-1]
    text = "In2 the house of her sister there was so3 much to do"
    twice = mergescope.explain(BYTE_LEVEL, text, oracle().encode(text.replace("2", "").replace("3", "")).ids)
    assert twice.summary == "The program dropped digits. That gives exactly these ids."


def test_each_half_of_a_surrogate_pair():
    ids = mergescope.load(BYTE_LEVEL).encode(b"so \xed\xa0\xbd\xed\xb1\x8b")
    assert "modified UTF-8" in mergescope.explain(BYTE_LEVEL, "so 👋", ids).summary


def test_a_pair_that_was_joined_by_hand(tmp_path):
    joiner = oracle()
    joiner.post_processor = tokenizers.processors.RobertaProcessing(("<|im_end|>", 4095), ("<|im_start|>", 4094))
    joiner.save(str(tmp_path / "pairs.json"))
    for joint, is_named in (("<|im_end|><|im_start|>", True), ("<|im_end|><|im_end|>", False)):
        text = f"so{joint}it"
        assert (
            "a pair of texts" in mergescope.explain(tmp_path / "pairs.json", text, joiner.encode(text).ids).summary
        ) == is_named


def test_a_switch_is_not_taken_for_a_fault_of_the_files(monkeypatch):
    sample_family(monkeypatch, "score-based.gguf", bos="<s>")
    tokenizer = mergescope.load(SCORED, bos=False)
    assert "faulty" not in mergescope.explain(tokenizer, "so it", tokenizer.encode("so it")).summary


def test_a_bos_that_the_program_had_no_id_for():
    ids = [None, *oracle().encode("so it is").ids]
    assert "added BOS before the text, and had no id" in mergescope.explain(BYTE_LEVEL, "so it is", str(ids)).summary


def test_a_byte_level_step_on_a_sentencepiece_vocabulary():
    assert codes(SCORED, "so it is", mergescope.load(SCORED).encode("soĠitĠis")) == ["byte-alphabet"]


def test_an_edit_that_was_made_in_several_places():
    received = "so it is and, so it was and, so it goes"
    result = mergescope.explain(BYTE_LEVEL, received.replace(" and", ""), oracle().encode(received).ids)
    assert "2 times" in result.summary


def test_one_replacement_character_for_each_byte():
    ids = [oracle().token_to_id(spelling) for spelling in ("a", "âĢ", "¦")]  # The last two are the bytes of `…`.
    assert "for each stray byte" in mergescope.explain(BYTE_LEVEL, ids=ids, decoded="a" + 3 * "\ufffd").summary


def test_bytes_as_ids():
    text = "The sisters"
    assert "the value of each byte" in mergescope.explain(SCORED, text, list(text.encode())).summary


def test_a_word_put_inside_another():
    summary = mergescope.explain(BYTE_LEVEL, "pingpong", oracle().encode("pingNonepong").ids).summary
    assert "`None` put in before `pong`" in summary


def test_a_broken_character_is_not_called_an_edit_of_the_text():
    ids = oracle().encode("so 歯 it is").ids
    ids[ids.index(oracle().token_to_id("Ń"))] = oracle().token_to_id("x")
    assert "got the text" not in mergescope.explain(BYTE_LEVEL, "so 歯 it is", ids).summary


def test_an_offset_does_not_turn_id_0_into_a_missing_one():
    shifted = [i + 1 for i in mergescope.load(SCORED).encode("so it is", add_special=False)]
    assert "had no id" not in mergescope.explain(SCORED, "so it is", [0, *shifted]).summary


@pytest.mark.parametrize(
    ("text", "received", "words"),
    [
        ("so it is\nand was", "so it is\nso it is\nand was", "the start of the text again"),
        ("éé so it is the one", "éé so it is the o", "length in characters"),
    ],
)
def test_slips_with_offsets(text, received, words):
    assert words in mergescope.explain(BYTE_LEVEL, text, oracle().encode(received).ids).markdown()


def test_a_right_id_that_the_model_has_no_row_for(tmp_path):
    path = folder(
        tmp_path, config={"vocab_size": 4095}, tokenizer_config={"tokenizer_class": "PreTrainedTokenizerFast"}
    )
    assert "crashes on `<|im_end|>`" in mergescope.explain(path, "<|im_end|>", [4095]).summary


@pytest.mark.parametrize(
    ("text", "words", "is_said"),
    [
        ("a [MASK] b", "throws away", False),
        ("a [MASK] b", "lowercasing", False),
        ("a [MASK] B", "`B` into `b`", True),
        ("a [SEP] b [MASK] c", "is joined with", False),
        ("a [SEP] [SEP] b [MASK] c", "is joined with", True),
    ],
)
def test_added_tokens_in_wordpiece_text(tmp_path, text, words, is_said):
    vocabulary = {token: index for index, token in enumerate(["[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "c"])}
    program = tokenizers.BertWordPieceTokenizer(vocabulary)
    program.save(str(tmp_path / "tokenizer.json"))
    assert (
        program.decode(program.encode(text).ids, skip_special_tokens=False) == f"[CLS] {text.replace('B', 'b')} [SEP]"
    )
    assert (words in mergescope.explain(tmp_path, text, program.encode(text).ids).summary) == is_said


def summary_of_right_ids(tokenizer, text):
    return mergescope.explain(tokenizer, text, tokenizer.encode(text)).summary


def test_a_text_that_is_no_pair_is_not_called_one(tmp_path):
    joiner = oracle()
    ending = [("<|im_end|>", 4095)]
    pair = "$A <|im_end|> <|im_end|> $B <|im_end|>"
    joiner.post_processor = tokenizers.processors.TemplateProcessing("$A <|im_end|>", pair, ending)
    joiner.save(str(tmp_path / "pairs.json"))
    tokenizer = mergescope.load(tmp_path / "pairs.json")
    assert "a pair of texts" in summary_of_right_ids(tokenizer, "so<|im_end|>it")
    for text in "", "<|im_end|>so", "so<|im_end|>":
        assert "a pair of texts" not in summary_of_right_ids(tokenizer, text)


def test_a_split_character_is_named_even_if_it_is_whitespace():
    assert "the bytes of `‹U+0085›`" in summary_of_right_ids(mergescope.load(BYTE_LEVEL), "so\x85it")


@pytest.mark.parametrize(
    ("normalizer", "text", "words"),
    [
        (normalizers.Strip(), " so it ", "itself trims the text."),
        (normalizers.Replace(tokenizers.Regex(r"\s+"), " "), "so \n it", "itself turns each run of whitespace"),
        (normalizers.Replace("_", " "), "so_it", "turns `_` into a space"),
    ],
)
def test_what_is_said_of_whitespace_is_what_the_normalizer_does(tmp_path, normalizer, text, words):
    program = oracle()
    program.normalizer = normalizer
    program.save(str(tmp_path / "tokenizer.json"))
    assert words in summary_of_right_ids(mergescope.load(tmp_path), text)


def test_a_token_that_was_not_found_is_one_mistake(tmp_path):
    program = oracle()
    program.post_processor = tokenizers.processors.TemplateProcessing("$A <|im_end|>", None, [("<|im_end|>", 4095)])
    program.save(str(tmp_path / "tokenizer.json"))
    assert codes(tmp_path, " the", "[undefined, 4095]") == ["wrong-ids"]


def test_right_ids_of_a_cut_merge_list_or_of_a_raw_prompt_are_not_the_whole_story(tmp_path):
    content = document()
    del content["model"]["merges"][1000:]
    assert "merges are missing" in summary_of_right_ids(mergescope.load(folder(tmp_path, content)), "so it")
    chatting = mergescope.load(SAMPLES / "byte-level.gguf")
    assert "none of the chat template's markers" in mergescope.explain(chatting, "Hi", chatting.encode("Hi")).notes[0]


def test_a_prompt_without_its_last_tag_was_not_truncated():
    chatting = mergescope.load(SAMPLES / "byte-level.gguf")
    prompt = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    result = mergescope.explain(chatting, f"{prompt}<think>\n", chatting.encode(prompt))
    assert "left out `<think>↵` at the end of the prompt" in result.summary


def test_a_program_that_prints_what_the_files_decoder_does_is_right(tmp_path):
    program = oracle()
    program.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    program.save(str(tmp_path / "tokenizer.json"))
    ids = program.encode("so it").ids
    result = mergescope.explain(tmp_path, ids=ids, decoded=program.decode(ids))
    assert (result.verdict, result.decoded) == ("right", " so it")


def word_piece(path):
    words = ["[UNK]", "[CLS]", "[SEP]", "hello", "world", ",", "!", "hi", "##s"]
    program = tokenizers.BertWordPieceTokenizer({word: number for number, word in enumerate(words)})
    program.save(str(path / "tokenizer.json"))
    return program


def test_the_usual_ways_to_call_a_bert_are_understood(tmp_path):
    program = word_piece(tmp_path)
    ids = program.encode("hello, world!").ids
    assert mergescope.explain(tmp_path, ids=ids, decoded=program.decode(ids)).verdict == "right"
    assert mergescope.explain(tmp_path, "[CLS] hello [SEP]", program.encode("hello").ids).verdict == "right"
    assert (
        "the second is `world`" in mergescope.explain(tmp_path, "hello", program.encode("hello", "world").ids).summary
    )
    assert mergescope.explain(tmp_path, ids=[3, 4], decoded="helloworld").causes[0].code == "lost-space"
    assert codes(tmp_path, "hello", [1, 3, 2, -100, -100]) == ["padding"]


def test_tokens_that_are_digits_are_not_taken_for_ids():
    assert mergescope.explain(BYTE_LEVEL, "79", str(oracle().encode("79").tokens)).ids == oracle().encode("79").ids


def test_one_replacement_character_for_each_stray_byte_is_right():
    ids = mergescope.load(SCORED).encode("🦙").tolist()[:-1]
    assert mergescope.explain(SCORED, ids=ids[1:], decoded="\ufffd" * 3).verdict == "right"


def test_a_stream_that_never_sends_its_last_bytes():
    ids = oracle().encode("so 🦙").ids[:-1]
    assert "never printed the bytes" in mergescope.explain(BYTE_LEVEL, ids=ids, decoded="so ").summary


def test_a_prompt_that_a_program_wrote_in_place_of_the_template():
    chatting = mergescope.load(SAMPLES / "byte-level.gguf")
    result = mergescope.explain(chatting, "Why?", chatting.encode("User: Why?\nAssistant:"))
    assert "wrote a chat prompt of its own" in result.summary


def test_a_continuation_that_is_decoded_alone_loses_its_space():
    ids = mergescope.load(SCORED).encode("so it", add_special=False)
    assert "decode it together with its prompt" in mergescope.explain(SCORED, ids=ids, decoded="so it").summary


def test_a_broken_character_is_pointed_out_though_no_mistake_gives_the_whole_text():
    result = mergescope.explain(BYTE_LEVEL, ids=oracle().encode("so 🦙 it is").ids, decoded="so \ufffd is")
    assert "spans several tokens" in result.summary


def test_a_wordpiece_that_keeps_accents_and_skips_what_it_cannot_match(tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "kan", "##i", "##a", "##ia", "##iza"]
    tokenizers.implementations.BertWordPieceTokenizer({word: i for i, word in enumerate(words)}).save(
        str(tmp_path / "tokenizer.json")
    )
    summary = mergescope.explain(tmp_path / "tokenizer.json", "Kaniža kaniža", [2, 4, 5, 6, 4, 5, 6, 3]).summary
    assert "NFD" in summary
    assert "left out each character that has no token" in summary


def test_an_unexplained_text_comes_with_a_fault_of_the_files(tmp_path):
    whisper = oracle()
    whisper.add_tokens(["<|notimestamps|>", "<|30.00|>", "zorro"])
    path = folder(tmp_path, json.loads(whisper.to_str()))
    result = mergescope.explain(path, ids=[whisper.token_to_id("zorro")], decoded="<|30.02|>")
    assert (result.verdict, "after Whisper's timestamps" in result.summary) == ("unexplained", True)


def test_a_reply_without_its_tags_is_not_right(tmp_path):
    model = oracle()
    model.add_special_tokens(["<tool_call>"])
    path = folder(tmp_path, json.loads(model.to_str()))
    for text, expected in {"<tool_call>so": ("explained", 0), "so<|im_end|>": ("right", None)}.items():
        ids = model.encode(text).ids
        result = mergescope.explain(path, ids=ids, decoded=model.decode(ids))
        assert (result.verdict, result.position) == expected


def test_a_stream_that_sends_only_what_its_text_has_grown_by(tmp_path):
    mergescope.load(SCORED).save(tmp_path / "tokenizer.json", lossy=True)
    model = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    ids = model.encode("so ⱯI is", add_special_tokens=False).ids
    sent = ""
    for end in range(1, len(ids) + 1):
        sent += model.decode(ids[:end])[len(sent) :]
    (cause,) = mergescope.explain(SCORED, ids=ids, decoded=sent).causes
    assert "only what its text grew by" in cause.clause


def test_a_space_that_has_moved_is_not_called_a_moved_word(tmp_path):
    summary = mergescope.explain(folder(tmp_path), "  Hello World.", oracle().encode(" Hello  World.").ids).summary
    assert "`␣` left out before" in summary
    assert "`␣` put in before" in summary


def test_right_ids_say_what_was_put_around_the_text(tmp_path):
    model = mergescope.load(SCORED, bos=True, eos=True)
    assert "To count a text's own tokens" in mergescope.explain(model, "so", model.encode("so").tolist()).markdown()


def test_a_contraction_that_is_cut_short(tmp_path):
    text = "they're"
    pattern = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
    model = tokenizers.Tokenizer(tokenizers.models.BPE())
    model.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = tokenizers.trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False)
    model.train_from_iterator(["they're sure it's"], trainer)
    trained = json.loads(model.to_str())
    program = tokenizers.Tokenizer.from_str(json.dumps(trained | split_by(pattern.replace("'re|", "'r|"))))
    result = mergescope.explain(folder(tmp_path, trained | split_by(pattern)), text, program.encode(text).ids)
    assert "`'re` after its first letter" in result.summary


@pytest.mark.parametrize("joint", ["<|im_end|>", "<|im_end|> <|im_start|>"])
def test_a_pair_that_is_joined_as_for_another_model(tmp_path, joint):
    ends = [("<|im_start|>", id_of("<|im_start|>")), ("<|im_end|>", id_of("<|im_end|>"))]
    model = oracle()
    model.post_processor = processors.RobertaProcessing(*reversed(ends), add_prefix_space=False)
    program = oracle()
    program.post_processor = processors.TemplateProcessing(
        single="$A", pair=f"<|im_start|> $A {joint} $B <|im_end|>", special_tokens=ends
    )
    path = folder(tmp_path, json.loads(model.to_str()))
    assert codes(path, "so<|im_end|><|im_end|>it is", program.encode("so", "it is").ids) == ["pair-separator"]

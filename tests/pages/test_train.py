"""The Train page, as a class would use it."""

import json

import pytest
import tokenizers
from playwright.sync_api import expect

from tests.training.texts import NOVEL


def texts(row):
    return row.locator(".token .text").all_inner_texts()


def press(app, name):
    app.main.get_by_text(name, exact=True).click()
    return app.settle()


def train(app, button="Train"):
    app.main.get_by_role("button", name=button, exact=True).click()
    return app.settle()


def load_example(app, title):
    menu = app.main.get_by_role("combobox", name="A course's example")
    menu.click()
    menu.fill(title)  # The list is too long to be drawn whole.
    return app.pick(menu, title).widget("training")


def set_number(app, label, value):
    field = app.main.get_by_role("spinbutton", name=label)
    field.fill(str(value))
    field.press("Enter")
    return app.settle()


def test_train_step_and_download(app):
    press(app.open("train"), "Typed text").type("abab <b> cd cd", "Training text")
    playback = train(app).widget("training")
    text, reason = playback.get_by_role("group", name="Tokens", exact=True), playback.locator(".reason")
    expect(reason).to_contain_text(
        "A tie: 3 pairs occur twice. It goes to the pair with the smallest ids, which is ␣ + c"
    )
    assert playback.locator(".bar.tie").count() == 2
    assert text.locator(".marked .text").all_inner_texts() == ["␣", "c", "␣", "c"]

    playback.get_by_role("button", name="Next step").click()
    app.page.keyboard.press("ArrowRight")
    assert texts(text) == ["ab", "ab", "␣", "<", "b", ">", "␣c", "d", "␣c", "d"]
    assert texts(playback.get_by_role("group", name="Newest tokens")) == ["ab", "␣c"]
    expect(playback.locator(".legend")).to_contain_text("Training text: 10")

    playback.get_by_role("switch", name="Quiz").check()
    assert not playback.locator(".bar, .marked").count()
    expect(reason).to_contain_text(
        "Overlaps count, so aaa holds a + a twice. A tie goes to the pair with the smallest ids."
    )
    playback.get_by_role("button", name="ab + ab").click()
    expect(reason).to_contain_text("Not this time. ␣c + d wins")
    playback.get_by_role("slider").fill("5")
    expect(reason).to_contain_text("no pair is left")

    saved = app.download(press(app, "tokenizer.json").main.get_by_role("button", name="Download tokenizer.json"))
    ids = tokenizers.Tokenizer.from_buffer(saved).encode("abab <b> cd cd").ids
    assert list(map(str, ids)) == text.locator(".id").all_inner_texts()
    expect(app.main.get_by_text("in the sidebar as abab-b-gpt2-300")).to_be_visible()


def test_a_course_its_key_and_homework_outlast_a_reload(app):
    playback = load_example(app.open("train"), "Jurafsky and Martin")
    assert texts(playback.locator(".word").first) == ["l", "o", "w", "_"]
    playback.get_by_role("switch", name="Quiz").check()
    playback.get_by_role("button", name="e + r").click()
    playback.get_by_role("slider").fill("8")
    merged = ["er", "er_", "ne", "new", "lo", "low", "newer_", "low_"]
    assert texts(playback.get_by_role("group", name="Newest tokens")) == merged[::-1]
    assert texts(playback.get_by_role("group", name="Unseen tokens")) == ["low", "er_"]
    key = app.download(press(app, "Answer key").main.get_by_role("button", name="Every step as CSV"))
    assert key.decode().splitlines()[1] == '1,"e","r","er",12,9,"tie"'
    press(app, "Check my homework").type("r _, e r_, n e", "Your merges")
    expect(app.main.get_by_text("Merge 1 of 3 departs")).to_be_visible()

    playback = app.visit("Learn").visit("Train").reload().widget("training")
    expect(playback.locator(".controls")).to_contain_text("Merge 8 of 8")
    expect(playback.locator(".controls")).to_contain_text("1 of 1 right")
    expect(app.main.get_by_text("Merge 1 of 3 departs")).to_be_visible()
    app.assert_no_overflow()


def test_wordpiece_and_unigram_show_the_courses_figures(app):
    playback = load_example(app.open("train"), "Hugging Face: WordPiece on five words")
    expect(playback.locator(".bar.winner")).to_contain_text("##g + ##s5 ÷ (20 × 5)")
    app.assert_no_overflow()

    playback = load_example(app, "Hugging Face: Unigram on five words")
    expect(playback.locator(".reason")).to_contain_text("The loss is 169.8")
    expect(playback.locator(".bar").last).to_contain_text("hug+23.5")
    playback.get_by_role("switch", name="Quiz").check()
    playback.get_by_role("button", name="pu probability").click()
    expect(playback.locator(".reason")).to_contain_text("Right.")
    app.assert_no_overflow()


def test_a_size_past_the_limit_trains_nothing(app):
    set_number(app.open("train"), "Vocabulary size", 70_000)
    expect(app.main.get_by_role("alert")).to_contain_text("from 257 to 65,536 here, not 70,000")
    assert not train(app).widget("training").count()


@pytest.mark.parametrize("size", [(1280, 720), (375, 700)])
def test_no_row_of_the_rhyme_is_hidden(visitor, size):
    strip = visitor(size=size).open("train").widget("training").get_by_role("group", name="Tokens", exact=True)
    assert strip.evaluate("row => row.scrollHeight <= row.clientHeight")
    if size[0] == 1280:
        box = strip.bounding_box()
        assert box["y"] + box["height"] <= size[1]


def test_uploads_are_kept_and_an_old_run_says_so(app, tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"text": "abab"}\n{"text": \n')
    press(app.open("train"), "Files").upload("train-files", tmp_path / "rows.jsonl")
    expect(app.main.get_by_text("These results are for earlier inputs")).to_be_visible()
    train(app).reload()
    expect(app.main.get_by_text("Left out 1 row that could not be read: rows.jsonl:2")).to_be_visible()
    expect(app.widget("training").locator("output")).to_have_text("Merge 0 of 2")
    assert not app.main.get_by_text("These results are for earlier inputs").count()
    set_number(app, "Vocabulary size", 258)
    expect(app.main.get_by_text("These results are for earlier inputs")).to_be_visible()


def test_all_three_models_on_one_text(app):
    train(press(app.open("train"), "All three models"))
    for model, prefix in ("BPE", "▁"), ("WordPiece", "##"), ("Unigram", "▁"):
        assert any(text.startswith(prefix) for text in texts(app.page.locator(f".root[data-key=three-unseen-{model}]")))
    expect(app.main.get_by_text("Save rhyme-bpe-20")).to_be_visible()
    app.assert_no_overflow()


def test_extend_and_download(app, tmp_path):
    (tmp_path / "backwards.txt").write_text(NOVEL[:50_000][::-1])
    press(press(app.open("train"), "Extend a vocabulary"), "Files").upload("train-files", tmp_path / "backwards.txt")
    train(set_number(app, "New tokens", 50), "Extend")
    expect(app.main.get_by_text("Added 50 tokens to byte-level")).to_be_visible()
    assert not app.main.get_by_text("These results are for earlier inputs").count()
    assert len(json.loads(app.download(app.main.get_by_role("button", name="Download the old ids")))) == 50
    expect(app.main.get_by_role("button", name=".gguf")).to_be_visible()
    app.assert_no_overflow()


def test_a_lossy_copy_is_given_only_on_request(app):
    press(app.open("train"), "Character vocab.json")
    expect(app.main.get_by_text("cannot express")).to_be_visible()
    assert not app.main.get_by_role("button", name="Download").count()
    press(app, "Give me the lossy copy anyway")
    expect(app.main.get_by_role("button", name="Download")).to_have_count(2)

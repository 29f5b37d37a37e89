"""The Train page, as a class would use it."""

import tokenizers
from playwright.sync_api import expect


def texts(row):
    return row.locator(".token .text").all_inner_texts()


def press(app, name):
    app.main.get_by_text(name, exact=True).click()
    return app.settle()


def train(app):
    app.main.get_by_role("button", name="Train", exact=True).click()
    return app.settle()


def test_train_step_and_download(app):
    press(app.open("train"), "Typed text").type("abab <b> cd cd", "Training text")
    playback = train(app).widget("training")
    text, reason = playback.get_by_role("group", name="Tokens", exact=True), playback.locator(".reason")
    expect(reason).to_contain_text("A tie: 3 pairs occur twice. ␣ + c has the smallest ids (32, 99)")
    assert playback.locator(".bar.tie").count() == 2
    assert text.locator(".marked .text").all_inner_texts() == ["␣", "c", "␣", "c"]

    playback.get_by_role("button", name="Next step").click()
    app.page.keyboard.press("ArrowRight")
    assert texts(text) == ["ab", "ab", "␣", "<", "b", ">", "␣c", "d", "␣c", "d"]
    assert texts(playback.get_by_role("group", name="Newest tokens")) == ["ab", "␣c"]
    expect(playback.locator(".legend")).to_contain_text("Training text: 10")

    playback.get_by_role("switch", name="Quiz").check()
    assert not playback.locator(".bar, .marked").count()
    playback.get_by_role("button", name="ab + ab").click()
    expect(reason).to_contain_text("Not this time. ␣c + d wins")
    playback.get_by_role("slider").fill("5")
    expect(reason).to_contain_text("no pair is left")

    saved = app.download(press(app, "tokenizer.json").main.get_by_role("button", name="Download tokenizer.json"))
    ids = tokenizers.Tokenizer.from_buffer(saved).encode("abab <b> cd cd").ids
    assert list(map(str, ids)) == text.locator(".id").all_inner_texts()

    app.visit("Learn").type("abab cd", "A sentence")
    assert texts(app.page.locator(".root[data-key=learn-pieces]")) == ["abab", "␣cd"]


def test_a_lossy_copy_is_given_only_on_request(app):
    press(app.open("train"), "Character vocab.json")
    expect(app.main.get_by_text("cannot express")).to_be_visible()
    assert not app.main.get_by_role("button", name="Download").count()
    press(app, "Give me the lossy copy anyway")
    expect(app.main.get_by_role("button", name="Download")).to_have_count(2)


def test_training_on_uploads_reports_bad_rows(app, tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"text": "abab"}\n{"text": \n')
    press(app.open("train"), "Files").main.locator("input[type=file]").set_input_files(tmp_path / "rows.jsonl")
    train(app.settle())
    expect(app.main.get_by_text("Left out 1 malformed row: rows.jsonl:2")).to_be_visible()
    expect(app.widget("training").locator("output")).to_have_text("Merge 0 of 2")

from playwright.sync_api import expect

import mergescope
from tests.analysis.diagnose.planted import SAMPLES, bpe, edited, id_of, read, write


def view(app, name):
    app.main.get_by_text(name, exact=True).click()
    return app.settle()


def test_a_newcomer_sees_a_diagnosis_and_downloads_the_repair(app, tmp_path):
    app.open("diagnose")
    expect(app.main.get_by_role("heading", name="Same vocabulary")).to_be_visible()
    expect(app.main.get_by_role("combobox", name="B, the one")).to_have_value("broken-sample")
    assert b"`pre` is missing" in app.download(app.main.get_by_role("button", name="Download the report"))

    view(app, "Check one")
    expect(app.main.get_by_text("marker-split")).to_be_visible()

    view(app, "Fix")
    (tmp_path / "fixed.gguf").write_bytes(app.download(app.main.get_by_role("button", name="Download the repaired")))
    assert mergescope.diff(SAMPLES / "byte-level.json", tmp_path / "fixed.gguf").verdict == "same"


def test_a_dropped_model_gets_the_command_and_a_local_one_is_written(app, tmp_path):
    broken = write(tmp_path / "my model.gguf", edited(bpe(), "token_type", {id_of("<|im_start|>"): 1}))
    app.open().drop(broken)
    app.main.get_by_role("button", name="See why").click()
    expect(app.settle().main.get_by_role("heading", name="A template marker falls into pieces")).to_be_visible()
    view(app, "Fix")
    expect(app.main.get_by_test_id("stCode")).to_contain_text("mergescope fix 'my model.gguf' -o 'my model-fixed.gguf'")
    expect(app.main.get_by_role("button", name="Write the repaired copy")).to_have_count(0)

    app.open("diagnose")
    path = app.sidebar.get_by_role("textbox", name="Path")
    path.fill(str(broken))
    path.press("Enter")
    view(app.settle(), "Fix").main.get_by_role("button", name="Write the repaired copy").click()
    expect(app.main.get_by_text("Its tensors are unchanged")).to_be_visible()
    assert read(tmp_path / "my model-fixed.gguf") == bpe()

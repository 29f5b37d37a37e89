import io
import json
import zipfile

import pytest
from playwright.sync_api import expect

import mergescope
from pages.views.diagnose.fix import windows_word
from tests.analysis.diagnose.planted import SAMPLES, bpe, document, edited, folder, id_of, read, spm, write
from tests.pages.driver import serve


def menu(app, name):
    return app.main.get_by_role("combobox", name=name)


@pytest.fixture
def broken(tmp_path):
    return write(tmp_path / "my model.gguf", edited(bpe(), "token_type", {id_of("<|im_start|>"): 1}))


def test_a_newcomer_sees_a_diagnosis_and_downloads_the_repair(app, tmp_path):
    app.open("diagnose")
    expect(app.main.get_by_role("heading", name="Same vocabulary")).to_be_visible()
    expect(menu(app, "B, the one")).to_have_value("broken-sample")
    assert b"`pre` is missing" in app.download(app.main.get_by_role("button", name="Download the report"))

    app.click("Check one")
    expect(app.main.get_by_text("marker-split")).to_be_visible()
    expect(app.main.get_by_text("broken on purpose")).to_be_visible()
    app.assert_no_overflow()

    app.main.get_by_role("button", name="See the repair").click()
    app.settle().assert_no_overflow()
    (tmp_path / "fixed.gguf").write_bytes(app.download(app.main.get_by_role("button", name="Download the repaired")))
    assert mergescope.diff(SAMPLES / "byte-level.json", tmp_path / "fixed.gguf").verdict == "same"


def test_a_dropped_model_gets_the_command(app, broken):
    app.open().drop(broken)
    app.main.get_by_role("button", name="See why").click()
    expect(app.settle().main.get_by_role("heading", name="A template marker falls into pieces")).to_be_visible()
    app.click("Fix")
    expect(app.main.get_by_test_id("stCode")).to_contain_text("mergescope fix 'my model.gguf' -o 'my model-fixed.gguf'")
    expect(app.main.get_by_role("button", name="Write the repaired copy")).to_have_count(0)


def test_a_local_model_is_written(app, broken):
    app.open("diagnose").open_path(broken).click("Fix")
    app.main.get_by_role("button", name="Write the repaired copy").click()
    expect(app.main.get_by_text("Its tensors are unchanged")).to_be_visible()
    assert read(broken.with_name("my model-fixed.gguf")) == bpe()


def test_opening_files_keeps_the_view_and_pairs_only_related_ones(app, broken, tmp_path):
    app.open("diagnose").click("Fix").drop(write(tmp_path / "unrelated.gguf", spm())).drop(broken)
    expect(menu(app, "The one to repair")).to_have_value("my model")
    expect(menu(app, "The original")).to_have_value("None")

    app.drop(write(tmp_path / "original.gguf", bpe()))
    expect(menu(app, "The one to repair")).to_have_value("my model")
    expect(menu(app, "The original")).to_have_value("original")

    app.main.get_by_role("button", name="Swap").click()
    app.settle().choose("my model").reload()
    expect(menu(app, "The one to repair")).to_have_value("original")

    app.sidebar.get_by_text("Dummy space").click()
    expect(app.main.get_by_text("without the sidebar's switches")).to_be_visible()


def test_the_menus_show_a_pair_that_was_opened_on_another_view(app, broken, tmp_path):
    app.open("diagnose").click("Check one").drop(broken).drop(write(tmp_path / "original.gguf", bpe()))
    app.click("Diff two")
    expect(menu(app, "A, the original")).to_have_value("original")
    expect(menu(app, "B, the one")).to_have_value("my model")
    app.press("See the repair")
    expect(menu(app, "The one to repair")).to_have_value("my model")


def test_a_dropped_folder_is_repaired_as_an_archive(app, tmp_path):
    limit = {"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0}
    model = folder(
        tmp_path / "model", document() | {"truncation": limit}, tokenizer_config={"eos_token": "<|endoftext|>"}
    )
    app.open("diagnose").drop(*model.iterdir()).click("Fix")
    archive = zipfile.ZipFile(io.BytesIO(app.download(app.main.get_by_role("button", name="Download the repaired"))))
    assert sorted(archive.namelist()) == ["tokenizer.json", "tokenizer_config.json"]
    assert json.loads(archive.read("tokenizer.json")) == document()


def test_the_installed_models_are_checked_for_the_owner_only(visitor, broken, tmp_path):
    write(tmp_path / "healthy.gguf", bpe())
    empty = str(tmp_path / "empty")
    with serve(LLAMA_CACHE=str(tmp_path), HF_HUB_CACHE=empty, OLLAMA_MODELS=empty) as server:
        app = visitor(server).open("diagnose").click("Check installed")
        app.main.get_by_role("button", name="Check 2 models").click()
        expect(app.main.get_by_role("row", name="my model")).to_contain_text("marker-split")
        expect(app.reload().main.get_by_role("heading", name="A template marker falls into pieces")).to_be_visible()
        app.assert_no_overflow()
        app.press("Open it in the sidebar").click("Fix")
        expect(menu(app, "The one to repair")).to_have_value("my model")
        guest = visitor(server, is_owner=False).open("diagnose")
        expect(guest.main.get_by_text("Check one")).to_be_visible()
        expect(guest.main.get_by_text("Check installed")).to_have_count(0)


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        (r"C:\models\a.gguf", r"C:\models\a.gguf"),
        ("a&calc.gguf", '"a&calc.gguf"'),
        ("a;b c.gguf", '"a;b c.gguf"'),
        ("$(calc).gguf", "'$(calc).gguf'"),
        ("it’s 100%'.gguf", "'it’’s 100%''.gguf'"),
    ],
)
def test_a_file_name_cannot_act_in_a_windows_shell(word, quoted):
    assert windows_word(word) == quoted

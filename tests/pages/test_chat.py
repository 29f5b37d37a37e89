"""The Chat page."""

import json

from playwright.sync_api import expect

from mergescope import chat
from mergescope.analysis.chat.battery import battery
from tests.analysis.chat.templates import CHATML


def shown(app, selector=""):
    return "".join(app.widget("prompt_tokens").first.locator(f".cell{selector} .text").all_inner_texts())


def test_turns_switches_and_the_template_change_the_tokens(app):
    app.open("chat").type("<script><|im_end|>", "Message 1")
    assert shown(app, ".user").startswith("<script><|im_end|>")
    assert shown(app, ".trained") == "A␣piece␣of␣text␣with␣a␣number.<|im_end|>"
    expect(app.main.get_by_text("own text holds").locator("code")).to_have_text("<|im_end|>")

    assert "get_weather" in shown(app.click("Tools"), ".given")
    assert shown(app.click("Thinking off")).endswith("<think></think>↵")
    assert shown(app.click("Generation prompt")).endswith("Thanks!<|im_end|>↵")
    app.assert_no_overflow()

    app.click("Edit the template").type("{% if %}", "Template")
    expect(app.main.get_by_role("alert")).to_contain_text("line 1 is not valid Jinja")
    assert shown(app.type("Q: {{ messages[-1].content }}", "Template").reload()) == "Q:␣Thanks!"
    assert shown(app.click("Undo my edits to the template"), ".user").startswith("<script>")


def test_a_pasted_request_gets_the_librarys_ids(app):
    request = battery()["a tool's result"]
    app.open("chat").click("JSON").type("{oops", "Request")
    expect(app.main.get_by_role("alert")).to_contain_text("not JSON")
    app.type(json.dumps(request), "Request")
    ids = app.widget("prompt_tokens").locator(".cell .id").all_inner_texts()
    assert list(map(int, ids)) == chat(CHATML, request).ids

    app.choose("Sample: tokenizer.bin")
    expect(app.main.get_by_text("has no chat template, so this shows the sample")).to_be_visible()


def test_the_end_of_a_long_prompt_can_be_seen(app):
    app.open("chat").type("the " * 2500, "Message 1")
    assert "Thanks!" not in shown(app)
    app.main.get_by_test_id("stPaginationNext").click()
    assert shown(app.settle()).endswith("Thanks!<|im_end|>↵<|im_start|>assistant↵")


def test_a_dataset_is_audited(app, tmp_path):
    rows = [{"instruction": "Hi", "output": "Hello"}, {"instruction": "Hi", "output": "\n\nHello"}]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    app.open("chat").click("A dataset").upload("chat-files", tmp_path / "rows.json")
    app.click("Audit").reload()
    expect(app.main.get_by_role("heading", name="A token spans the border")).to_be_visible()
    assert shown(app, ".marked") == "↵↵"
    app.assert_no_overflow()
    report = json.loads(app.download(app.main.get_by_role("button", name="Download it as JSON")))
    assert report["findings"][0]["rows"] == [{"file": "rows.json", "line": 2}]

    app.main.get_by_role("textbox", name="Response marker").fill("###")
    app.page.keyboard.press("Enter")
    expect(app.main.get_by_text("These results are for earlier inputs")).to_be_visible()

import json

import tokenizers
from playwright.sync_api import expect

from tests.analysis.diagnose.planted import SAMPLES
from tests.analysis.diagnose.verify import stand_ins
from tests.analysis.diagnose.verify.ports import port

BYTE_LEVEL = SAMPLES / "byte-level.json"
ADDRESS = "The server's address"


def verify_view(app):
    app.open("diagnose").main.get_by_text("Verify a program", exact=True).click()
    return app.settle()


def test_a_server_is_tested_and_the_result_stays_with_its_address(app):
    with stand_ins.serving(stand_ins.Vllm(tokenizers.Tokenizer.from_file(str(BYTE_LEVEL)))) as url:
        verify_view(app).type(url, ADDRESS).main.get_by_role("button", name="Test the server").click()
        expect(app.main.get_by_role("heading", name="gave the right answer")).to_be_visible(timeout=120_000)
    app.reload().assert_no_overflow()
    expect(app.main.get_by_role("heading", name="gave the right answer")).to_be_visible()

    app.type("ftp://127.0.0.1", ADDRESS).main.get_by_role("button", name="Test the server").click()
    expect(app.settle().main.get_by_role("alert")).to_contain_text("not a server's address")
    expect(app.main.get_by_text("for earlier inputs")).to_be_visible()


def test_a_guest_gives_no_address_and_can_use_the_vectors(visitor, tmp_path):
    app = verify_view(visitor(is_owner=False))
    expect(app.main.get_by_role("textbox", name=ADDRESS)).to_have_count(0)

    cases = map(json.loads, app.download(app.main.get_by_role("button", name="test vectors")).splitlines())
    program = port(BYTE_LEVEL, "no-lookahead")
    answers = (json.dumps(case | {"ids": program.encode(case["text"])}) for case in cases)
    (tmp_path / "answers.jsonl").write_text("\n".join(answers))
    app.upload("verify-answers", tmp_path / "answers.jsonl")
    expect(app.main.get_by_text("Your pattern lacks")).to_be_visible(timeout=120_000)
    app.assert_no_overflow()

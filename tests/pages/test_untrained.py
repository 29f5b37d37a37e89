from playwright.sync_api import expect

from tests.analysis.untrained import models


def read_weights(app):
    app.main.get_by_role("button", name="Read the weights").click()
    return app.settle()


def test_a_dropped_model_is_ranked_from_the_browsers_file(app, tmp_path):
    rows = models.tied_rows([*models.PLANTED, *models.impossible_bytes()])
    read_weights(app.open("vocabulary"))
    expect(app.main.get_by_text("comes with no weights")).to_be_visible()

    read_weights(app.drop(models.write_gguf(tmp_path / "base.gguf", {"token_embd.weight": rows}, "Q8_0")))
    expect(app.main.get_by_role("heading", name="5 tokens of base may never have been trained")).to_be_visible()
    token = app.main.get_by_role("spinbutton", name="Nearest neighbours")
    token.fill("700")
    token.press("Enter")
    expect(app.settle().main.get_by_text("Most like its row")).to_be_visible()
    expect(app.reload().main.get_by_text("Most like its row")).to_be_visible()
    app.assert_no_overflow()

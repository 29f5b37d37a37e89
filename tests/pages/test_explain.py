from playwright.sync_api import expect

from tests.analysis.diagnose.planted import id_of

IDS = "The ids that your program gave"


def explain_view(app):
    app.open("diagnose").main.get_by_text("Explain ids", exact=True).click()
    return app.settle()


def test_the_example_is_labelled_and_pasted_ids_outlive_the_tokenizer(app):
    explain_view(app)
    expect(app.main.get_by_text("This is an example")).to_be_visible()
    expect(app.main.get_by_role("heading", name="longest matching token")).to_be_visible()
    app.assert_no_overflow()

    app.type(" the", "The text")
    expect(app.main.get_by_text("The ids are still the example's")).to_be_visible()
    app.type(str(id_of("Ġthe")), IDS)
    expect(app.main.get_by_role("heading", name="These are the right ids")).to_be_visible()
    expect(app.main.get_by_text("This is an example")).to_have_count(0)

    app.select("The tokenizer that", "score-based")
    app.settle().reload()
    expect(app.main.get_by_role("textbox", name=IDS)).to_have_value(str(id_of("Ġthe")))
    expect(app.main.get_by_role("heading", name="These are the right ids")).to_have_count(0)

    app.type("1 two", IDS)
    expect(app.main.get_by_role("alert")).to_contain_text("not a token id")


def test_decoded_text(app):
    explain_view(app).main.get_by_text("Wrong text for some ids").click()
    expect(app.settle().main.get_by_role("heading", name="decoded each token by itself")).to_be_visible()
    assert b"--decoded=" in app.download(app.main.get_by_role("button", name="Download the report"))

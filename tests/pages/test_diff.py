from playwright.sync_api import expect


def test_the_share_of_ones_own_table_with_a_chosen_column(app, tmp_path):
    (tmp_path / "rows.csv").write_text("title,body\nplain,in 1 line\nwords,more words\n")
    app.open("diagnose").main.get_by_text("How much of your own text").click()
    app.settle().upload("diff-files", tmp_path / "rows.csv")
    expect(app.select("Text columns", "body").main.get_by_text("1 of 2 lines (50.0%)").first).to_be_visible()
    expect(app.reload().main.get_by_text("1 of 2 lines (50.0%)").first).to_be_visible()
    app.assert_no_overflow()

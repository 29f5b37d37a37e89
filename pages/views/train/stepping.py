"""The Train page's first view: one run, played back step by step, with its answer key and a check of homework."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import streamlit as st

from mergescope.analysis.teaching.answer_key import answer_key, curve_figure
from mergescope.analysis.teaching.examples import remarks_on
from mergescope.analysis.teaching.homework import check_homework
from mergescope.display import counted
from mergescope.training import Training, run_training
from pages.components import downloads, layout, reports, safe, tokens
from pages.components.progress import progress_bar
from pages.components.text_box import text_box
from pages.state import kept, session
from pages.views.train import form, playback, training_text
from pages.views.train.form import Settings
from pages.views.train.training_text import TrainingText

_KEY_ROWS = 300


class TrainedRun(NamedTuple):
    training: Training
    curves: playback.Curves
    recording: dict[str, Any] | None  # None if there are no steps.
    remarks: list[str]


@layout.live
def stepping() -> None:
    text = training_text.choose(beside=form.course_menu)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        read_settings = form.draw(text)
        pressed = st.button("Train", type="primary", disabled=text is None, width=110)
    settings = read_settings()
    safe.caption(settings.description())

    inputs = (text, settings)
    result = kept.stored("train-run", inputs)
    is_current = result is not None and result.is_current
    if text and text.is_due(is_current, pressed):
        kept.store("train-run", inputs, _trained(text, settings))
        result = kept.stored("train-run", inputs)
    if result is None:
        return
    if pressed:
        session.add(result.value.training.tokenizer)
        st.rerun()
    with layout.result("train-run", result.is_current, "Press Train to bring them up to date."):
        _show(result.value, result.inputs[0])
    if text and settings.recipe.makes_merges:
        with st.expander("Check my homework", key=kept.key("train-homework"), on_change="rerun"), layout.errors_shown():
            _homework(text, settings)


def _trained(text: TrainingText, settings: Settings) -> TrainedRun:
    source = text.checked_source()
    # A quick run follows each keystroke, and a bar would only make the page jump.
    with nullcontext() if text.is_quick else progress_bar() as bar:
        reading = bar.stage("Reading the text") if bar else None
        learning = bar.stage("Learning the vocabulary") if bar else None
        training = run_training(
            source,
            settings.recipe,
            settings.vocab_size,
            merges=settings.merges,
            special_tokens=settings.special,
            name=settings.name_for(text),
            shown=playback.LEADERS,
            progress=learning,
            reading=reading,
        )
        curves = {"Training text": training.token_curve(source), "Unseen text": training.token_curve([text.unseen])}
        curves = {name: curve for name, curve in curves.items() if curve.any()}
        remarks = [*training.tokenizer.spec.about.notes, *text.remarks(), *remarks_on(settings.recipe.name, source)]
        recording = playback.recording(training, source, text.unseen, curves) if training.steps else None
    return TrainedRun(training, curves, recording, remarks)


def _show(run: TrainedRun, text: TrainingText) -> None:
    tokenizer = run.training.tokenizer
    if run.recording:
        playback.draw(run.recording)
    else:
        layout.section("Vocabulary", f"{counted(tokenizer.vocab_size, 'token')}, and no steps to play.")
        tokens.token_strip(tokenizer, range(tokenizer.vocab_size), key="trained-tokens")
    label = next((label for label, loaded in session.loaded().items() if loaded is tokenizer), None)
    place = f"It is in the sidebar as {label}, so every page works on it."
    safe.caption(" ".join([text.about, *run.remarks, place if label else "Press Train to load it in the sidebar."]))
    if run.recording:
        _answer_key(run)


def _answer_key(run: TrainedRun) -> None:
    name = run.training.tokenizer.name
    with st.expander("Answer key", key=kept.key("train-key"), on_change="rerun") as expander:
        if not expander.open:
            return
        with st.container(horizontal=True):
            downloads.button(
                "Every step as CSV",
                lambda: answer_key(run.training).csv(),
                f"{name}-key.csv",
                key="key-csv",
                size="medium",
            )
            figure = curve_figure(run.training, run.curves)
            downloads.button("The curve as SVG", figure.svg, f"{name}-curve.svg", key="curve-svg", size="medium")
        reports.draw(answer_key(run.training, _KEY_ROWS).blocks())


def _homework(text: TrainingText, settings: Settings) -> None:
    safe.caption(
        "Choose your course's text and recipe above. Then paste your merges, just as your program prints them."
    )
    placeholder = "[(b's', b't'), (b'e', b'st')]   or   s t, e st"
    listed = text_box(key="homework", label="Your merges", rows=3, placeholder=placeholder, escapes=False)
    if not listed.strip():
        return
    result = kept.computed(
        "train-homework",
        (text, settings.recipe, settings.special, listed),
        lambda: check_homework(
            text.checked_source(), listed.decode(errors="replace"), settings.recipe, special_tokens=settings.special
        ),
        spinner="Checking…",
    )
    reports.draw(result.blocks())

// Plays a training run back step by step: the choice that each step makes, the text, the curve and the vocabulary.
// What a step is depends on the model, and merge_steps.js or pruning_steps.js says.
import { el } from "../../components/base/dom.js";
import { player } from "../../components/base/player.js";
import { load, store } from "../../components/base/storage.js";
import { curve } from "./curve.js";
import { frameRow } from "./frames.js";
import { mergeSteps } from "./merge_steps.js";
import { pruningSteps } from "./pruning_steps.js";

const pane = (title, ...children) => el("section", {}, el("h3", {}, title), children);

function bar(choice, longest, isGuess) {
  const fill = el("span", { class: "fill", style: `width: ${longest ? (100 * choice.value) / longest : 0}%` });
  const remark = [choice.standing, isGuess && "your guess"].filter(Boolean).join(", ");
  const figure = el("span", { class: "figure" }, choice.figure, " ", el("span", { class: "muted" }, remark));
  return el("div", { class: `bar ${choice.standing}` }, choice.name(), el("span", { class: "track" }, fill), figure);
}

export default function (root, data) {
  if (root.run === data.run) return;
  root.run = data.run;
  const steps = data.model === "unigram" ? pruningSteps(data) : mergeSteps(data);

  // The position and the guesses belong to one run, and outlast a reload. `guesses` maps a step to the chosen rank.
  const last = load("training");
  const state = last?.run === data.run ? last : { run: data.run, position: 0, guesses: {}, isQuiz: last?.isQuiz };

  const bars = el("div", { class: "bars", role: "group", "aria-label": steps.choicesTitle });
  const reason = el("p", { class: "reason", "aria-live": "polite" });
  const rows = data.counts.map(() => frameRow(root, data.spelled));
  const counted = (row, index) =>
    data.counts[index] === null ? row : el("div", { class: "word" }, row, `× ${data.counts[index]}`);
  const texts = el("div", { class: `texts ${data.counts[0] === null ? "" : "words"}` }, rows.map(counted));
  texts.classList.toggle("start", !data.isWhole);
  const textPane = pane(data.isWhole ? "The training text" : "The start of the training text", texts);
  if (data.hasUnseen) {
    rows.push(frameRow(root, data.spelled, "Unseen tokens"));
    textPane.append(el("h3", { class: "unseen" }, "The unseen text"), rows.at(-1));
  }
  const vocabulary = el("div", { class: "tokens newest", role: "group", "aria-label": steps.vocabularyLabel });
  const vocabularyTitle = el("span");
  const chart = curve(data.curves, data.last, steps.plural);
  const quiz = el("input", { type: "checkbox", role: "switch", checked: Boolean(state.isQuiz) });
  const score = el("span", { class: "muted" });

  function guess(step, rank) {
    state.guesses[step] = rank;
    show(step);
    controls.querySelector("[aria-label='Next step']").focus();
  }

  function ask(step, choices) {
    controls.pause();
    // In an order that gives nothing away.
    const shuffled = [...choices.entries()].sort(([, one], [, other]) => one.text.localeCompare(other.text));
    const button = ([rank, choice]) => {
      const hint = el("span", { class: "muted" }, choice.hint);
      return el("button", { class: "choice", onclick: () => guess(step, rank) }, choice.name(), hint);
    };
    bars.replaceChildren(...shuffled.map(button));
    reason.replaceChildren(steps.question);
  }

  function tell(step, choices) {
    const guessed = quiz.checked ? state.guesses[step] : undefined;
    const longest = Math.max(...choices.map((choice) => choice.value));
    bars.replaceChildren(...choices.map((choice, rank) => bar(choice, longest, rank === guessed)));
    const chosen = choices[guessed];
    const mark = chosen?.isRight ? "Right. " : chosen?.standing === "tie" ? "Nearly. " : "Not this time. ";
    reason.replaceChildren(chosen ? el("b", {}, mark) : "", ...steps.explain(step, choices));
  }

  function show(step) {
    const choices = steps.choices(step);
    const hasWrongAnswer = choices.some((choice) => !choice.isRight);
    const isAsking = quiz.checked && hasWrongAnswer && !(step in state.guesses);
    if (isAsking) ask(step, choices);
    else tell(step, choices);

    const guesses = Object.entries(state.guesses);
    const right = guesses.filter(([at, rank]) => steps.choices(+at)[rank].isRight).length;
    score.textContent = quiz.checked && guesses.length ? `${right} of ${guesses.length} right` : "";
    rows.forEach((row, index) => {
      const { frame, next } = steps.text(step, index);
      row.show(frame, isAsking ? [] : next);
    });
    vocabulary.replaceChildren(...steps.vocabulary(step, isAsking));
    vocabularyTitle.textContent = steps.vocabularyTitle(step);
    chart.show(step);
    store("training", Object.assign(state, { position: step, isQuiz: quiz.checked }));
  }

  // The player shows its first step while it is being made, before `controls` has a value.
  let controls = null;
  const options = { start: state.position, noun: steps.noun, milliseconds: 900 };
  controls = player(data.last, (step) => controls && show(step), options);
  quiz.onchange = () => show(controls.position);
  root.controls?.pause();
  root.controls = controls;
  root.replaceChildren(
    el("div", { class: "controls" }, controls, el("label", { class: "option" }, quiz, "Quiz"), score),
    el(
      "div",
      { class: "panes" },
      pane(steps.choicesTitle, bars, reason),
      textPane,
      pane(`Tokens against ${steps.plural}`, chart),
      pane(vocabularyTitle, vocabulary),
    ),
  );
  show(controls.position);
}

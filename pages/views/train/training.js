// Plays a training run back: the leading pairs, the text, the vocabulary and the curve, one merge at a time.
import { curve } from "./curve.js";
import { el, number, shown } from "../../components/base/dom.js";
import { changes, frameAt, frameRow } from "./frames.js";
import { player } from "../../components/base/player.js";
import { chip, hues } from "../../components/tokens.js";

const NEWEST = 30;
const times = (count) => (count === 1 ? "once" : count === 2 ? "twice" : `${number(count)} times`);

// The best pairs before a merge, the winner first.
function leadersAt({ leaders, shown: width }, step) {
  const rows = Array.from({ length: width }, (_, rank) => leaders.slice(3 * (step * width + rank), 3 * (step * width + rank + 1)));
  return rows.filter((row) => row[2] > 0).map(([left, right, count]) => ({ left, right, count }));
}

function explain(data, pairs, step, named) {
  if (!pairs.length) {
    return [data.exhausted ? "Training stops: every chunk is one token, so no pair is left." : "Training stops: the vocabulary is full."];
  }
  const [winner] = pairs;
  const tied = pairs.filter((pair) => pair.count === winner.count).length;
  const result = ` It becomes token ${data.first + step}.`;
  if (tied === 1) return [named(winner), ` wins: it occurs ${times(winner.count)}, more than any other pair.${result}`];
  const many = tied === data.shown ? `at least ${tied}` : tied;
  const rule = ` has the smallest ids (${winner.left}, ${winner.right}), so it wins.`;
  return [`A tie: ${many} pairs occur ${times(winner.count)}. `, named(winner), rule + result];
}

const pane = (title, ...children) => el("section", {}, el("h3", {}, title), children);

export default function (root, data) {
  if (root.run === data.run) return;
  root.run = data.run;
  const { frames, labels, first } = data;
  const last = data.leaders.length / 3 / data.shown;
  const part = (id) => el("span", { class: "mono part" }, shown(labels[id]));
  const named = (pair) => el("span", { class: "pair" }, part(pair.left), " + ", part(pair.right));

  const bars = el("div", { class: "bars", role: "group", "aria-label": "Leading pairs" });
  const reason = el("p", { class: "reason", "aria-live": "polite" });
  const row = frameRow(root, data.cards);
  const newest = el("div", { class: "tokens newest", role: "group", "aria-label": "Newest tokens" });
  const size = el("span");
  const chart = curve(data.curves, last);
  const quiz = el("input", { type: "checkbox", role: "switch", checked: root.quiz?.checked });
  const score = el("span", { class: "muted" });
  const guesses = new Map(); // From a step to the rank of the pair that was chosen.

  function guess(step, rank) {
    guesses.set(step, rank);
    show(step);
    bar.querySelector("[aria-label='Next step']").focus();
  }

  function ask(step, pairs) {
    bar.pause();
    // In an order that gives nothing away.
    const text = (pair) => `${labels[pair.left]} ${labels[pair.right]}`;
    const choices = [...pairs.entries()].sort(([, a], [, b]) => text(a).localeCompare(text(b)));
    const ids = (pair) => el("span", { class: "muted" }, `ids ${pair.left}, ${pair.right}`);
    bars.replaceChildren(...choices.map(([rank, pair]) => el("button", { class: "choice", onclick: () => guess(step, rank) }, named(pair), ids(pair))));
    reason.replaceChildren("Which pair merges next? The most frequent wins, and on a tie the one with smaller ids.");
  }

  function tell(step, pairs) {
    const guessed = quiz.checked ? guesses.get(step) : undefined;
    const drawBar = (pair, rank) => {
      const standing = rank === 0 ? "winner" : pair.count === pairs[0].count ? "tie" : "";
      const fill = el("span", { class: "fill", style: `width: ${(100 * pair.count) / pairs[0].count}%` });
      const remark = [standing, rank === guessed && "your guess"].filter(Boolean).join(", ");
      const figure = el("span", { class: "figure" }, number(pair.count), " ", el("span", { class: "muted" }, remark));
      return el("div", { class: `bar ${standing}` }, named(pair), el("span", { class: "track" }, fill), figure);
    };
    bars.replaceChildren(...pairs.map(drawBar));
    const mark = guessed === 0 ? "Right. " : pairs[guessed]?.count === pairs[0]?.count ? "Nearly. " : "Not this time. ";
    reason.replaceChildren(guessed === undefined ? "" : el("b", {}, mark), ...explain(data, pairs, step, named));
  }

  function show(step) {
    const pairs = leadersAt(data, step);
    const asking = quiz.checked && pairs.length > 1 && !guesses.has(step);
    if (asking) ask(step, pairs);
    else tell(step, pairs);
    const right = [...guesses.values()].filter((rank) => rank === 0).length;
    score.textContent = quiz.checked && guesses.size ? `${right} of ${guesses.size} right` : "";

    const index = frameAt(frames, step);
    const next = frames[index + 1];
    row.show(frames[index], !asking && next?.merges === step + 1 ? changes(frames[index], next).parts : []);

    const ids = Array.from({ length: Math.min(step, NEWEST) }, (_, age) => first + step - 1 - age);
    const colours = hues(ids);
    newest.replaceChildren(...ids.map((id, age) => chip(labels[id], id, `hue-${colours[age]}`)));
    if (!step) newest.append(el("p", { class: "muted" }, "No merged tokens yet."));
    size.textContent = `Vocabulary: ${number(labels.length - last + step)} tokens, newest first`;
    chart.show(step);
  }

  let bar = null;
  bar = player(last, (step) => bar && show(step), { noun: "Merge", milliseconds: 900 });
  quiz.onchange = () => show(bar.position);
  root.bar?.pause();
  Object.assign(root, { bar, quiz });
  root.replaceChildren(
    el("div", { class: "controls" }, bar, el("label", { class: "option" }, quiz, "Quiz"), score),
    el(
      "div",
      { class: "panes" },
      pane("The most frequent pairs", bars, reason),
      pane(data.cut ? "The start of the training text" : "The training text", row),
      pane("Tokens against merges", chart),
      pane(size, newest),
    ),
  );
  show(0);
}

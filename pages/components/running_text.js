// The compact view of tokens: running text, coloured by token, beside the list of their ids.
import { el, reconcileLines, shown } from "./base/dom.js";
import { hues } from "./tokens.js";

const COLUMNS = 70; // About what a laptop shows of the largest type.

// A space before or after a word reads as itself, and stays on the word's line. Other whitespace keeps its sign.
function asRunningText(label) {
  return /^[␣↵⇥␍]+$/.test(label) ? label : label.replace(/^␣(?!␣)/, "\u00a0").replace(/(?<!␣)␣$/, " ");
}
const spaced = (label) => (label.startsWith("␣") ? "spaced" : "");

// Fills `row` from `tokens.strip_data`. Each token is a `.cell`.
export function drawRunningText(row, { ids, cards, characters, marks }, spelled) {
  const colours = hues(ids);
  const runs = new Map(spelled ? [] : characters.map(([first, count, text]) => [first, { count, text }]));
  const labelOf = (index) => cards[ids[index]][spelled ? 1 : 0];
  const classesOf = (index) => `cell hue-${colours[index]} ${marks[index]}`;
  const items = [];
  for (let index = 0; index < ids.length; ) {
    const first = index;
    const run = runs.get(first);
    index += run?.count ?? 1;
    const isNewline = cards[ids[index - 1]][0].endsWith("↵");
    if (run) {
      const classes = Array.from({ length: run.count }, (_, offset) => classesOf(first + offset));
      items.push({ key: `${classes}\n${run.text}`, build: () => splitCharacter(run.text, classes), isNewline });
    } else {
      const build = () => el("span", { class: `${classesOf(first)} ${spaced(labelOf(first))}` }, shown(asRunningText(labelOf(first))));
      items.push({ key: `${classesOf(first)}\n${labelOf(first)}`, build, isNewline });
    }
  }
  row.style.setProperty("--lines", estimatedLines(ids, cards));
  return reconcileLines(row, items);
}

// In steps of four, so that the type seldom changes size while the user types.
function estimatedLines(ids, cards) {
  const lines = ids.map((id) => cards[id][0]).join("").split(/↵+/);
  const count = lines.reduce((sum, line) => sum + Math.ceil(line.length / COLUMNS), 0);
  return 4 * Math.ceil((count + 1) / 4);
}

// Text that several tokens share, over one stripe for each of them.
function splitCharacter(text, classes) {
  const stripes = classes.map((names) => el("span", { class: names }));
  return el("span", { class: "shared" }, el("span", { class: "stripes" }, stripes), el("span", {}, shown(asRunningText(text))));
}

// In blocks that end where the text's lines do, so that an edit moves only the ids of its own line.
export function drawIdList(list, { ids, cards }) {
  const items = ids.map((id) => ({
    key: id,
    build: () => el("span", { class: "cell" }, `${id}`),
    isNewline: cards[id][0].endsWith("↵"),
  }));
  return reconcileLines(list, items);
}

// The steps of BPE and WordPiece, for training.js: each merges one pair.
import { el, number, shown } from "../../components/base/dom.js";
import { chip, hues } from "../../components/tokens.js";
import { changes, frameAt } from "./frames.js";

const NEWEST = 30;
const OVERLAPS = " Overlaps count: three in a row hold the pair twice, though only the first two merge.";
const times = (count) => (count === 1 ? "once" : count === 2 ? "twice" : `${number(count)} times`);

export function mergeSteps(data) {
  const { labels, leaders, first } = data;
  const byScore = data.model === "wordpiece";
  const part = (id) => el("span", { class: "mono part" }, shown(labels[id]));

  function pairAt(place) {
    const [left, right, count] = [leaders.left[place], leaders.right[place], leaders.count[place]];
    const parts = byScore ? [leaders.left_count[place], leaders.right_count[place]] : [1, 1];
    const value = count / (parts[0] * parts[1]);
    return {
      left,
      right,
      count,
      value,
      figure: byScore ? `${number(count)} ÷ (${parts.map(number).join(" × ")})` : number(count),
      text: `${labels[left]} ${labels[right]}`,
      hint: data.tieRule === "smallest-ids" ? `ids ${left}, ${right}` : "",
      name: () => el("span", { class: "pair" }, part(left), " + ", part(right)),
    };
  }

  // The best pairs before a merge, the winner first.
  function choices(step) {
    const places = Array.from({ length: data.shown }, (_, rank) => step * data.shown + rank);
    const pairs = places.filter((place) => leaders.count[place] > 0).map(pairAt);
    const standing = (pair, rank) => (rank === 0 ? "winner" : pair.value === pairs[0].value ? "tie" : "");
    return pairs.map((pair, rank) => ({ ...pair, standing: standing(pair, rank), isRight: rank === 0 }));
  }

  function ending() {
    if (!data.exhausted) return "Training stops: the vocabulary is full.";
    if (data.leastCount > 1) return `Training stops: no pair is left that occurs ${times(data.leastCount)}.`;
    return "Training stops: every chunk is one token, so no pair is left.";
  }

  function explain(step, pairs) {
    if (!pairs.length) return [ending()];
    const [winner] = pairs;
    const tied = pairs.filter((pair) => pair.value === winner.value).length;
    const score = winner.value.toPrecision(3);
    const hasDouble = pairs.some((pair) => pair.left === pair.right && pair.value === winner.value);
    const overlaps = hasDouble ? OVERLAPS : "";
    const result = ` It becomes token ${first + step}.${overlaps}`;
    if (tied === 1) {
      const why = byScore
        ? `its score of ${score} is the highest`
        : `it occurs ${times(winner.count)}, more than any other pair`;
      return [winner.name(), ` wins: ${why}.${result}`];
    }
    const many = tied === data.shown ? `at least ${tied}` : tied;
    const alike = byScore ? `score ${score}` : `occur ${times(winner.count)}`;
    const ids = winner.hint ? ` (${winner.left}, ${winner.right})` : "";
    return [`A tie: ${many} pairs ${alike}. It goes to ${data.tieWinner}, which is `, winner.name(), `${ids}.${result}`];
  }

  // One of the texts at a step, and the places in it that the next merge joins.
  function text(step, index) {
    const { frames, cards } = data.texts[index];
    const at = frameAt(frames, step);
    const following = frames[at + 1];
    const next = following?.merges === step + 1 ? changes(frames[at], following).parts : [];
    return { frame: { ...frames[at], cards }, next };
  }

  function vocabulary(step) {
    if (!step) return [el("p", { class: "muted" }, "No merged tokens yet.")];
    const ids = Array.from({ length: Math.min(step, NEWEST) }, (_, age) => first + step - 1 - age);
    const colours = hues(ids);
    return ids.map((id, age) => chip(labels[id], id, `hue-${colours[age]}`));
  }

  return {
    noun: "Merge",
    plural: "merges",
    choicesTitle: byScore ? "The best scores: the pair's count ÷ those of its parts" : "The most frequent pairs",
    question: `Which pair merges next? ${data.rule}`,
    vocabularyLabel: "Newest tokens",
    vocabularyTitle: (step) => `Vocabulary: ${number(labels.length - data.last + step)} tokens, newest first`,
    choices,
    explain,
    text,
    vocabulary,
  };
}

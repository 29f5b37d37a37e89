// The steps of Unigram, for training.js: each round estimates the probabilities, and removes the cheapest pieces.
import { el, number, shown } from "../../components/base/dom.js";
import { chip } from "../../components/tokens.js";

const rounded = (value) => number(+value.toFixed(value < 1000 ? 1 : 0));
const percent = (probability) => `${number(+(100 * probability).toPrecision(2))}%`;

export function pruningSteps(data) {
  const { rounds } = data;

  // Some of the round's pieces, the cheapest first.
  function choices(step) {
    const { candidates } = rounds[step];
    const isLast = step === data.last;
    return candidates.map(({ label, cost, probability, isRemoved }) => ({
      value: cost,
      figure: cost ? `+${cost < 1 ? cost.toPrecision(2) : rounded(cost)}` : "0",
      text: label,
      hint: `probability ${percent(probability)}`,
      name: () => el("span", { class: "pair" }, el("span", { class: "mono part" }, shown(label))),
      standing: isRemoved ? "removed" : "",
      isRight: isLast || cost === candidates[0].cost,
    }));
  }

  function explain(step) {
    const { loss, removed, candidates } = rounds[step];
    const source = data.estimates
      ? "estimated by EM, from all the ways to cut each word"
      : "each piece's share of the counts";
    const estimation = `The probabilities are ${source}. The loss is ${rounded(loss)}. `;
    if (!removed) return [estimation, "Training stops: the vocabulary is small enough."];
    const which = removed === 1 ? "the cheapest piece" : `the ${number(removed)} cheapest pieces`;
    const free = candidates[0].cost === 0 ? " A piece costs 0 if every word has as good a cut without it." : "";
    return [estimation, `This round removes ${which}.${free}`];
  }

  // One of the texts in a round, and the places in it of the pieces that the round removes.
  function text(step, index) {
    const frame = rounds[step].texts[index];
    return { frame, next: frame.removed };
  }

  function vocabulary(step, isAsking) {
    const drawn = ({ label, probability, isRemoved }, place) =>
      chip(label, percent(probability), `hue-${place % 8} ${isRemoved && !isAsking ? "marked" : ""}`);
    return rounds[step].probable.map(drawn);
  }

  return {
    noun: "Round",
    plural: "rounds",
    choicesTitle: "What removing a piece adds to the loss",
    question: `Which piece costs least to remove? ${data.rule}`,
    vocabularyLabel: "Most probable tokens",
    vocabularyTitle: (step) => `Vocabulary: ${number(rounds[step].size)} tokens, the most probable first`,
    choices,
    explain,
    text,
    vocabulary,
  };
}

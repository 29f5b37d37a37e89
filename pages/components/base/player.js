// Buttons, a slider and the arrow keys, for moving through steps without asking the server.
import { el, number } from "./dom.js";

let active = null;

// The keys go to the player that was last used or pointed at, unless something else on the page wants them.
document.addEventListener("keydown", (event) => {
  const target = event.composedPath()[0];
  const taken = target.closest?.(
    "textarea, select, input:not([type=checkbox]), canvas, [role=slider], [role=tab], [role=radio]",
  );
  if (!active?.isConnected || taken || event.defaultPrevented || event.altKey || event.metaKey || event.ctrlKey) return;
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step) return;
  event.preventDefault();
  active.pause();
  active.go(active.position + step);
});

// A bar for steps 0 to `last` that calls `show(step)`, at once for `start`. It has `go(step)`, `pause()` and `position`.
export function player(last, show, { start = 0, noun = "Step", milliseconds = 1100 } = {}) {
  let timer = null;
  const move = (to) => () => {
    bar.pause();
    bar.go(to());
  };
  const back = el(
    "button",
    { "aria-label": "Previous step", title: "Previous (←)", onclick: move(() => bar.position - 1) },
    "←",
  );
  const next = el(
    "button",
    { "aria-label": "Next step", title: "Next (→)", onclick: move(() => bar.position + 1) },
    "→",
  );
  const play = el("button", { class: "primary", disabled: last === 0 }, "Play");
  const slider = el("input", {
    type: "range",
    min: 0,
    max: last,
    "aria-label": "Step",
    oninput: move(() => +slider.value),
  });
  const place = el("output", { class: "muted" });
  const bar = el("div", { class: "player" }, back, play, next, slider, place);

  bar.go = (step) => {
    slider.value = bar.position = Math.max(0, Math.min(step, last));
    // Not `disabled`, which would drop the keyboard's focus at either end.
    back.ariaDisabled = bar.position === 0;
    next.ariaDisabled = bar.position === last;
    place.textContent = `${noun} ${number(bar.position)} of ${number(last)}`;
    show(bar.position);
  };
  bar.pause = () => {
    clearInterval(timer);
    timer = null;
    play.textContent = "Play";
  };
  play.onclick = () => {
    if (timer) return bar.pause();
    play.textContent = "Pause";
    const advance = () => {
      bar.go(bar.position === last ? 0 : bar.position + 1);
      if (bar.position === last || !bar.isConnected) bar.pause();
    };
    timer = setInterval(advance, milliseconds);
    advance();
  };
  bar.onpointerenter = () => (active = bar);
  bar.addEventListener("focusin", bar.onpointerenter);
  active = bar;
  bar.go(start);
  return bar;
}

"""The Diagnose page's view of explain."""

from mergescope import Tokenizer
from mergescope.analysis.diagnose.explain import explain
from mergescope.analysis.diagnose.explain.mistakes import Run
from mergescope.analysis.diagnose.explain.wrong_cuts import longest_matches
from mergescope.spec import Bpe
from pages.components import layout, safe
from pages.components.reports import cards, offer_download
from pages.components.text_box import text_box
from pages.views.diagnose.choice import Choice

_EXAMPLE = b"A brutalist misunderstands the undertaker."


def explain_view(choice: Choice) -> None:
    _explained(choice.one("The tokenizer that the runtime should match", healthy=True))


@layout.live
def _explained(tokenizer: Tokenizer) -> None:
    # The example is a real mistake, made with this very tokenizer, if it is one that merges.
    wrap, merges = tokenizer.spec.wrap, isinstance(tokenizer.spec.model, Bpe)
    example = [*wrap.before, *Run(tokenizer, _EXAMPLE, merge=longest_matches if merges else None).ids(), *wrap.after]
    safe.caption("Type the text, and under it paste the ids that your runtime gave. Here is an example to replace.")
    text = text_box(key="explain-text", value=_EXAMPLE, label="The text", rows=1)
    pasted = text_box(
        key=f"explain-ids-{tokenizer.name}-{tokenizer.vocab_size}",
        value=str(example),
        label="The ids that your runtime gave",
        rows=1,
        placeholder="[1, 2, 3], tensor([[...]]), or the output of llama-tokenize",
        escapes=False,
    )
    if pasted.strip():
        result = explain(tokenizer, text, pasted.decode(errors="replace"))
        cards(result.blocks())
        offer_download(result, "explain")

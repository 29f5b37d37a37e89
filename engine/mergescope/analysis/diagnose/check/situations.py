"""When each kind of note matters. A healthy model has several notes, and a reader comes with one symptom."""

# The most common complaints come first.
_CODES_BY_SITUATION = {
    "If it does not stop": ("stop-token",),
    "If answers are poor": ("double-bos", "bos-missing", "eos-missing", "pre-tokenizer", "flat-scores", "dummy-space"),
    "In chats and tool calls": (
        *("template-missing", "template-conflict", "template-dialect", "request-refused", "tool-calls"),
        *("hidden-token", "marker-split", "whitespace-stripped"),
    ),
    "With reasoning": ("reasoning",),
    "In fine-tuning": ("pad-is-eos", "generation-prompt"),
    "In batches or long texts": ("padding-side", "max-length"),
    "If text comes back changed": ("lossy-decode", "text-altered", "text-normalized"),
    "In some programs": (
        *("reader-support", "loader-class", "cannot-run", "role-missing", "role-wrong", "id-conflict"),
        *("embedding-rows", "spare-rows"),
    ),
    "In a port": ("unreachable-token", "merge-invalid"),
}
_OTHERWISE = "Otherwise"
SITUATIONS = (*_CODES_BY_SITUATION, _OTHERWISE)


def situation_of(code: str) -> str:
    return next((situation for situation, codes in _CODES_BY_SITUATION.items() if code in codes), _OTHERWISE)

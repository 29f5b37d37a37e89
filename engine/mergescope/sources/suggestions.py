"""What a user may have meant by a text that is neither a path nor a name."""

from difflib import get_close_matches

from mergescope.sources import encodings, names, ollama


def suggestion(text: str, *, anonymous: bool = False) -> str | None:
    """Return a name that would open something, or None. With `anonymous`, this computer's models stay unmentioned."""
    typed = text.strip().lower()
    if len(typed) > 100 or "\\" in typed:
        return None
    if not anonymous and ollama.has(typed):
        return ollama.PREFIX + typed
    known = [*encodings.ENCODINGS, *encodings.MODELS, *names.OWNERS]
    if completions := [name for name in known if name.startswith((f"{typed}_", f"{typed}-base"))]:
        return completions[0]
    return next(iter(get_close_matches(typed, known, n=1, cutoff=0.8)), None)

"""Each course's published example, ready to train on."""

from typing import NamedTuple

from mergescope.training import Training, recipe_for, run_training


class CourseExample(NamedTuple):
    title: str
    recipe: str
    texts: dict[str, int] | list[str]  # A table of word counts, or documents.
    size: int  # The number of merges, or for Unigram the size of the vocabulary.
    unseen: str  # A text to try the result on.
    end_of_word: str | None = None
    remark: str = ""  # Where the result departs from what the course prints, and why.

    def run(self) -> Training:
        """Train as the course does."""
        recipe = recipe_for(self.recipe, end_of_word=self.end_of_word)
        if recipe.model == "unigram":
            return run_training(self.texts, recipe, self.size)
        return run_training(self.texts, recipe, merges=self.size)


_SENNRICH = {"low": 5, "lower": 2, "newest": 6, "widest": 3}
_HUGS = {"hug": 10, "pug": 5, "pun": 12, "bun": 4, "hugs": 5}
# The example corpus of chapter 6 of the Hugging Face course (Apache-2.0).
_SENTENCES = [
    "This is the Hugging Face Course.",
    "This chapter is about tokenization.",
    "This section shows several tokenizer algorithms.",
    "Hopefully, you will be able to understand how they are trained and generate tokens.",
]
_THIRD_MERGE = (
    "The course's prose makes hug third. By its own formula, hu + ##g scores 10 ÷ (15 × 15), and loses to hu + ##gs."
)
_LOSS = "The course's losses are 31 higher, since its code starts each of the 31 words from a score of 1."
_LAST_SENTENCE = "This is the Hugging Face course."

EXAMPLES = {
    example.title: example
    for example in (
        CourseExample("Stanford CS336", "cs336", {"low": 5, "lower": 2, "widest": 3, "newest": 6}, 12, "newest"),
        CourseExample("Sennrich et al.", "textbook", _SENNRICH, 10, "lowest"),
        CourseExample(
            "Jurafsky and Martin",
            "textbook",
            {"low": 5, "lowest": 2, "newer": 6, "wider": 3, "new": 2},
            8,
            "lower",
            "_",
        ),
        CourseExample("minbpe", "minbpe-basic", ["aaabdaaabac"], 3, "aaabac"),
        CourseExample("subword-nmt", "subword-nmt", _SENNRICH, 10, "lowest"),
        CourseExample("Hugging Face: BPE on five words", "huggingface", _HUGS, 3, "bug"),
        CourseExample("Hugging Face: BPE on four sentences", "hf-course-bpe", _SENTENCES, 19, "This is not a token."),
        CourseExample(
            "Hugging Face: WordPiece on five words", "hf-course-wordpiece", _HUGS, 3, "bugs", remark=_THIRD_MERGE
        ),
        CourseExample(
            "Hugging Face: WordPiece on four sentences", "hf-course-wordpiece", _SENTENCES, 25, _LAST_SENTENCE
        ),
        CourseExample("Hugging Face: Unigram on five words", "hf-course-unigram-words", _HUGS, 10, "unhug"),
        CourseExample(
            "Hugging Face: Unigram on four sentences",
            "hf-course-unigram",
            _SENTENCES,
            101,
            _LAST_SENTENCE,
            remark=_LOSS,
        ),
    )
}


def remarks_on(recipe: str, texts: object) -> list[str]:
    """What a reader of the course should know, if this recipe and these texts are one of the examples."""
    if isinstance(texts, list):
        texts = [text.decode(errors="replace") if isinstance(text, bytes) else text for text in texts]
    matching = [example for example in EXAMPLES.values() if example.recipe == recipe and example.texts == texts]
    return [example.remark for example in matching if example.remark]

"""Chat against transformers: one warm conversation, and a dataset with loss masks as whole processes.

    python -m benchmarks.chat MODEL_FOLDER TEXT_FILE --peer PYTHON

PYTHON is an interpreter that has transformers 5. The dataset is cut from TEXT_FILE. transformers finds a mask only
through `{% generation %}` tags, so it is given the template below, and mergescope gets the same one without the tags.
The totals of both must agree.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TAGGED_TEMPLATE = """\
{%- for message in messages -%}
{{ '<|im_start|>' + message.role + '\\n' }}
{%- if message.role == 'assistant' -%}
{% generation %}{{ message.content + '<|im_end|>' }}{% endgeneration %}
{%- else -%}
{{ message.content + '<|im_end|>' }}
{%- endif -%}
{{ '\\n' }}
{%- endfor -%}
{%- if add_generation_prompt -%}{{ '<|im_start|>assistant\\n' }}{%- endif -%}
"""

ONE_CONVERSATION = """
import sys, timeit
messages = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "What is a token?"},
    {"role": "assistant", "content": "A piece of text with a number."},
    {"role": "user", "content": "And why are they not simply words?"},
]
%s
run()
print(min(timeit.repeat(run, number=200, repeat=7)) / 200)
"""
OUR_ONE = """
import mergescope
tokenizer = mergescope.load(sys.argv[1])
run = lambda: mergescope.chat(tokenizer, messages).ids
"""
PEER_ONE = """
from transformers import AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
run = lambda: tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
"""
PEER_DATASET = """
import itertools, json, sys
from transformers import AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
template = open(sys.argv[3]).read()
rows = (json.loads(line)["messages"] for line in open(sys.argv[2], encoding="utf-8"))
totals = dict(conversations=0, tokens=0, trained_tokens=0)
while batch := list(itertools.islice(rows, 1000)):
    encoded = tokenizer.apply_chat_template(batch, chat_template=template, return_assistant_tokens_mask=True)
    totals["conversations"] += len(batch)
    totals["tokens"] += sum(map(len, encoded["input_ids"]))
    totals["trained_tokens"] += sum(map(sum, encoded["assistant_masks"]))
print(json.dumps(totals))
"""

# Each dataset's name, rows, most exchanges in a row, and most characters in a turn.
DATASETS = (("short rows", 30_000, 1, 300), ("long rows", 6_000, 5, 1_500))


def write_dataset(path: Path, text: str, rows: int, most_exchanges: int, most_characters: int) -> None:
    chance = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for _ in range(rows):
            messages = []
            for role in ("user", "assistant") * chance.randint(1, most_exchanges):
                start = chance.randrange(len(text) - most_characters)
                messages.append({"role": role, "content": text[start : start + chance.randint(20, most_characters)]})
            file.write(json.dumps({"messages": messages}) + "\n")


def timed(*command: object) -> tuple[float, str]:
    """The seconds that a process took, and what it printed."""
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if not done.stdout:
        sys.exit(done.stderr)
    return time.perf_counter() - started, done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("text", type=Path)
    parser.add_argument("--peer", required=True)
    options = parser.parse_args()

    ours = float(timed(sys.executable, "-c", ONE_CONVERSATION % OUR_ONE, options.model)[1])
    theirs = float(timed(options.peer, "-c", ONE_CONVERSATION % PEER_ONE, options.model)[1])
    print(
        f"one conversation: {ours * 1e3:.3f} ms, transformers {theirs * 1e3:.3f} ms, {ours / theirs:.2f} times as long"
    )

    text = options.text.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder:
        dataset = Path(folder, "rows.jsonl")
        tagged = Path(folder, "tagged.jinja")
        untagged = Path(folder, "untagged.jinja")
        tagged.write_text(TAGGED_TEMPLATE)
        untagged.write_text(re.sub(r"\{% (end)?generation %\}", "", TAGGED_TEMPLATE))
        for name, *shape in DATASETS:
            write_dataset(dataset, text, *shape)
            arguments = ["chat", options.model, "--corpus", dataset, "--template", untagged, "--json"]
            ours, audit = timed(sys.executable, "-m", "mergescope", *arguments)
            theirs, printed = timed(options.peer, "-c", PEER_DATASET, options.model, dataset, tagged)
            totals = json.loads(printed)
            our_totals = {key: json.loads(audit)[key] for key in totals}
            if our_totals != totals:
                sys.exit(f"{name}: the totals differ: {our_totals} against transformers' {totals}")
            print(f"{name}, {totals}: {ours:.2f} s, transformers {theirs:.2f} s, {theirs / ours:.2f} times as fast")


if __name__ == "__main__":
    main()

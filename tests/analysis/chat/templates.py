"""Small templates, each with one habit of real ones, and tokenizers to run them on."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import mergescope

SAMPLES = Path(__file__).parents[3] / "sample_models"
CHATML = SAMPLES / "byte-level.gguf"

PLAIN = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{% endif %}"
)
# Keeps only the last answer's reasoning, which it takes out of the text and writes back in its own way.
REASONING = (
    "{% for m in messages %}<|im_start|>{{ m.role + '\\n' }}"
    "{% if m.role == 'assistant' and '</think>' in m.content %}"
    "{% if loop.last %}{{ '<think>\\n' + m.content.split('</think>')[0].split('<think>')[-1] | trim + '\\n</think>' }}"
    "{% endif %}{{ m.content.split('</think>')[-1] }}{% else %}{{ m.content }}{% endif %}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{% endif %}"
)
ONLY_PARTS = PLAIN.replace("{{ m.content }}", "{% for part in m.content %}{{ part.text }}{% endfor %}")
# Has no generation prompt, and moves the system message into the last question.
INSTRUCTIONS = (
    "{{ bos_token }}{% for m in messages if m.role != 'system' %}{% if m.role == 'user' %}[INST] "
    "{% if loop.revindex < 3 and messages[0].role == 'system' %}{{ messages[0].content + ': ' }}{% endif %}"
    "{{ m.content | trim }} [/INST]{% else %} {{ m.content | trim }}{{ eos_token }}{% endif %}{% endfor %}"
)
ALPACA = (
    "{% for m in messages %}{% if m.role == 'user' %}{{ '### Instruction:\\n' + m.content + '\\n' }}"
    "{% else %}{{ '### Response: ' + m.content + eos_token }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}{{ '### Response: ' }}{% endif %}"
)


@cache
def sample(name):
    return mergescope.load(SAMPLES / name)


def templated(template, name="byte-level.gguf", **others):
    """A sample with this default template, and any named ones."""
    tokenizer = sample(name)
    return tokenizer.replace(about=replace(tokenizer.spec.about, chat_templates={"default": template, **others}))


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def text_where(result, chosen):
    """The runs of a result's tokens for which `chosen` is true, as text."""
    runs = []
    for place, is_chosen in enumerate(chosen):
        if is_chosen:
            if not place or not chosen[place - 1]:
                runs.append(b"")
            runs[-1] += result.tokenizer.token_bytes(result.ids[place])
    return [run.decode() for run in runs]

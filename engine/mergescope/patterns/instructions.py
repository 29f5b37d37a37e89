"""A pattern's tree as a graph of instructions, from which its automaton is built.

Each character set in the pattern is a *place*. `ab|c` has the places 1 (b), 2 (a) and 3 (c), since a chain is compiled
from its end. Place 0 stands for text that no branch matched.
"""

from graphlib import TopologicalSorter
from typing import Literal, NamedTuple

from mergescope.patterns.tree import Anchor, Chain, Choice, Group, Look, Node, Repeat, can_be_empty, one_character
from mergescope.unicode.charset import CharSet

GAP = 0  # The place of text that no branch matched.

# What an instruction can lead to, other than a place. ACCEPT is also the index of the instruction that accepts.
ACCEPT = 0
FAIL = -1

# A set of places is an integer with a bit for each. No set has GAP's bit, so that bit stands for the end of the text.
AT_END = 1

_MOST_INSTRUCTIONS = 5_000


class NeedsBacktracking(Exception):
    """The pattern has no automaton."""


class Instruction(NamedTuple):
    kind: Literal["accept", "character", "either", "if", "unless", "start", "end"]
    then: int = FAIL  # The next instruction. For `either`, the first choice.
    second_choice: int = FAIL  # For `either`.
    lookahead: int = FAIL  # For `if` and `unless`: the first instruction of what must match here, or must not.
    place: int = GAP  # For `character`.


class InstructionGraph:
    """The instructions of one pattern. They are made from its end, so that each knows what follows it."""

    def __init__(self, branches: tuple[Node, ...]) -> None:
        self.instructions = [Instruction("accept")]
        # For each place: the characters that it takes, the instruction after it, and the branch that it is in.
        self.sets = [CharSet()]
        self.follows = [ACCEPT]
        self.branches = [-1]
        entries = []
        for branch, node in enumerate(branches):
            entries.append(self._compile(node, ACCEPT))
            self.branches += [branch] * (len(self.sets) - len(self.branches))
        self.entry = self._first_of(entries)
        self._order = self._dependencies_first()

    def outcomes(self, live_places: int, at_start: bool) -> list[int]:
        """From each instruction: the place that takes the next character, or ACCEPT, or FAIL.

        `live_places` are those from which a match can succeed at that character, or AT_END if there is none.
        """
        results = [ACCEPT] * len(self.instructions)
        for index in self._order:
            kind, then, second_choice, lookahead, place = self.instructions[index]
            if kind == "character":
                results[index] = place if (live_places >> place) & 1 else FAIL
            elif kind == "either":
                results[index] = results[second_choice] if results[then] == FAIL else results[then]
            elif kind == "if":
                results[index] = FAIL if results[lookahead] == FAIL else results[then]
            elif kind == "unless":
                results[index] = results[then] if results[lookahead] == FAIL else FAIL
            elif kind == "start":
                results[index] = results[then] if at_start else FAIL
            else:
                results[index] = results[then] if live_places == AT_END else FAIL
        return results

    def _add(self, instruction: Instruction) -> int:
        if len(self.instructions) > _MOST_INSTRUCTIONS:
            raise NeedsBacktracking
        self.instructions.append(instruction)
        return len(self.instructions) - 1

    def _first_of(self, entries: list[int]) -> int:
        rest = entries.pop()
        while entries:
            rest = self._add(Instruction("either", entries.pop(), second_choice=rest))
        return rest

    def _compile(self, node: Node, then: int) -> int:
        """Add the instructions that match a node and go on to `then`. Returns the first."""
        if (chars := one_character(node)) is not None:
            self.sets.append(chars)
            self.follows.append(then)
            return self._add(Instruction("character", then, place=len(self.sets) - 1))
        match node:
            case Chain(parts):
                for part in reversed(parts):
                    then = self._compile(part, then)
                return then
            case Choice(options):
                return self._first_of([self._compile(option, then) for option in options])
            case Repeat(body) if not can_be_empty(body):
                return self._repeat(node, then, then)
            case Group(Repeat(body, lazy=False) as repeat, None) if one_character(body) is not None:
                # Possessive: it may stop early only where it cannot go on.
                return self._repeat(repeat, then, self._compile(Look(body, negated=True), then))
            case Group(body, int()):
                return self._compile(body, then)
            case Look(body, negated, behind=False):
                lookahead = self._compile(body, ACCEPT)
                return self._add(Instruction("unless" if negated else "if", then, lookahead=lookahead))
            case Anchor(at):
                return self._add(Instruction(at, then))
        raise NeedsBacktracking

    def _repeat(self, repeat: Repeat, then: int, stop_early: int) -> int:
        """`stop_early` is what follows if the repeat ends before its most."""

        def optional(more: int) -> Instruction:
            if repeat.lazy:
                return Instruction("either", stop_early, second_choice=more)
            return Instruction("either", more, second_choice=stop_early)

        required = repeat.least
        if repeat.most is None:
            loop = self._add(Instruction("either"))
            body = self._compile(repeat.body, loop)
            self.instructions[loop] = optional(body)
            # The loop's body serves as the last required copy.
            then = body if required else loop
            required -= 1
        else:
            for _ in range(repeat.most - repeat.least):
                then = self._add(optional(self._compile(repeat.body, then)))
        for _ in range(required):
            then = self._compile(repeat.body, then)
        return then

    def _dependencies_first(self) -> list[int]:
        """An order in which each instruction comes after those that it reaches without taking a character."""
        needs = {}
        for index, (kind, then, second_choice, lookahead, _) in enumerate(self.instructions[1:], 1):
            needs[index] = set() if kind == "character" else {then, second_choice, lookahead} - {ACCEPT, FAIL}
        return list(TopologicalSorter(needs).static_order())

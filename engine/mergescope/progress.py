"""How long jobs report their progress."""

from collections.abc import Callable

# Called now and then with how much is done and the total, in any one unit. The total is None if it is not known.
Progress = Callable[[int, int | None], object]

"""The mistakes that tokenizer programs make, shared by `explain` and `verify`.

A `Mistake` is a change to the right way of encoding. It is blamed only if making that change gives the program's ids.
`catalogue` lists the mistakes that are possible with one tokenizer, and `Suspects` finds those that fit some ids.
"""

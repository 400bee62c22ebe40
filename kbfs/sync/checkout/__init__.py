"""What git says of a folder that is to go into a base.

`files` asks which files count, and `conversions` which bytes git would commit for them. `ignoring`
and `stand_ins` work without git.
"""

"""`export --git`: a base's changes as commits, and what a later sync learns from those.

Start with `operation`, and then `committing`. `replay` turns the history into changes of files,
`echoes` drops what came from git, `applying` makes the rest in git's tree, and `catching_up`
decides what no change can bring. `stream` writes the commits, and `landing` moves the checkout to
them. An export's only state is the commits' `marks`, which `adopting` reads for a sync.
`withholding` keeps from a sync what an export has left unfinished, or the base has purged since.
"""

"""What the store's owner sets up and looks after: bases, links, members and upkeep.

The modules stand alone, one for each subject. Most operations check their arguments and make one
call to the store, so their rules are in `store/sql/functions`.
"""

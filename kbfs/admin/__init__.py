"""What the store's owner sets up and looks after: bases, links, members and upkeep."""

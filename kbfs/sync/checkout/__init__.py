"""What git says of a folder that is to go into a base."""

"""The text of PDFs, Office files and HTML.

`operations` does what is due, and `viewing` gives one document's text. Both go through `extractor`,
which hands each content to the process in `worker`. Only that process imports the formats' modules,
and so their libraries.
"""

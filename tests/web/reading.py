"""What a document's page has in it."""

import html
import re
from urllib.parse import unquote


def links(page):
    """Each address, with a "?" before it if it looks as if it led nowhere."""
    found = re.findall(r'<a( class="missing")? href="(.*?)"', page)
    return [
        "?" * bool(gone) + unquote(html.unescape(to)).replace("/b/kb/files", "")
        for gone, to in found
    ]

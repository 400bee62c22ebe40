"""Reads the API's answers."""

import re


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json() if response.content else None


def problem(response, status):
    found = ok(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert found["status"] == status and not re.search(r"\w\(\)|=True", found["detail"]), found
    return found


def everything(client, address, limit=2, key="items", **query):
    """A whole list, fetched in small pages."""
    items, after = [], {}
    while True:
        page = ok(client.get(address, params=query | after | {"limit": limit}))
        assert len(page[key]) <= limit
        items += page[key]
        if page["next"] is None:
            return items
        after = {"after": page["next"]}

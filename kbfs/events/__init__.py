"""What has happened in the store, for those who follow it.

`reading` gives the events by cursor. `webhooks` keeps the list of URLs that get them, and `sending`
delivers them there. `store/sql/functions/22_events.sql` says how they get their order.
"""

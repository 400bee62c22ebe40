"""Lets people in with the access tokens of their team's identity provider.

kbfs is only an OAuth resource server. `discovery` tells a client which provider to sign in at,
`provider` keeps that provider's public keys, and `claims` decides whom a token names.
"""

"""Which access tokens name a person, against the keys that a real provider publishes."""

import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from kbfs.model.errors import Denied
from kbfs.server.oauth import claims
from kbfs.server.oauth.provider import Provider
from kbfs.server.oauth.terms import terms_of
from tests.oauth.provider import ANN, IdentityProvider, new_key
from tests.support import call

CURVE = jwt.algorithms.ECAlgorithm.to_jwk(ec.generate_private_key(ec.SECP256R1()), as_dict=True)
EDWARDS = jwt.algorithms.OKPAlgorithm.to_jwk(ed25519.Ed25519PrivateKey.generate(), as_dict=True)
CURVE["kid"], EDWARDS["kid"] = "curve", "edwards"


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    provider = IdentityProvider(tmp_path_factory.mktemp("provider"))
    yield provider.start(provider.key, CURVE, EDWARDS)
    provider.stop()


def person(provider, token, **options):
    return call(Provider(terms_of(provider.origin, provider.issuer, **options)).person, token)


GOOD = {
    "as it is made": {},
    "by PS256": {"algorithm": "PS256"},
    "by ES256": {"key": CURVE, "algorithm": "ES256"},
    "by EdDSA": {"key": EDWARDS, "algorithm": "EdDSA"},
    "of the plain type": {"header": {"typ": "JWT"}},
    "with no key's id": {"header": {"kid": None}},
    "verified in a string": {"email_verified": "true"},
    "with spaces around the name": {"email": f" {ANN} "},
}


@pytest.mark.parametrize("how", GOOD.values(), ids=GOOD)
def test_a_good_token_names_its_person(provider, how):
    assert person(provider, provider.token(**how)) == ANN


BAD = {
    "a stranger's key, under a known id": ({"key": new_key("first")}, "not signed by a key"),
    "a key of another type": ({"header": {"kid": "curve"}}, "not signed by a key"),
    "no signature": ({"algorithm": "none"}, "algorithm is not accepted"),
    "the public key as a secret": ({"algorithm": "HS256"}, "algorithm is not accepted"),
    "another issuer": ({"iss": "https://other.example"}, "another issuer"),
    "no issuer": ({"iss": None}, "another issuer"),
    "another audience": ({"aud": "some-client"}, "another audience"),
    "no audience": ({"aud": None}, 'missing the "aud"'),
    "long expired": ({"exp": 1}, "has expired"),
    "no expiry": ({"exp": None}, 'missing the "exp"'),
    "an endless expiry": ({"exp": float("inf")}, "not valid"),
    "an expiry that is no number": ({"exp": []}, "not valid"),
    "not valid yet": ({"nbf": 2**40}, "not yet valid"),
    "a logout token": ({"header": {"typ": "logout+jwt"}}, "another type"),
    "bound to a key": ({"cnf": {"jkt": "x"}}, "bound to a client's key"),
    "no name": ({"email": None}, 'no name in its claim "email"'),
    "two names": ({"email": [ANN, "bob"]}, "no name"),
    "a name with a line break": ({"email": "ann\nbob"}, "no name"),
    "an unverified address": ({"email_verified": False}, "somebody else's address"),
    "unverified in a string": ({"email_verified": "false"}, "somebody else's address"),
    "an address that nothing vouches for": ({"email_verified": None}, "somebody else's address"),
    "too long": ({"groups": "x" * 32_000}, "at most 32,000"),
}


@pytest.mark.parametrize(("how", "why"), BAD.values(), ids=BAD)
def test_a_bad_token_is_refused_with_its_reason(provider, how, why):
    with pytest.raises(Denied, match=why):
        person(provider, provider.token(**how))


@pytest.mark.parametrize("token", ["2YotnFZFEjr1zCsicMWpAA", "a.b.c", "a.b.c.d.e", "..", "é.é.é"])
def test_an_opaque_token_is_explained(provider, token):
    with pytest.raises(Denied, match="have the provider issue JWT access tokens"):
        person(provider, token)


def test_changed_claims_are_refused(provider):
    head, _, signature = provider.token().split(".")
    with pytest.raises(Denied, match="not signed"):
        person(provider, ".".join([head, provider.token("bob").split(".")[1], signature]))


def test_the_providers_clock_may_be_ahead_but_an_expiry_is_exact(provider):
    now = int(time.time())
    assert person(provider, provider.token(iat=now + 30, nbf=now + 30)) == ANN
    with pytest.raises(Denied, match="has expired"):
        person(provider, provider.token(exp=now))


def test_the_audience_is_matched_whole_and_can_be_chosen(provider):
    assert person(provider, provider.token(aud=["account", provider.resource])) == ANN
    assert person(provider, provider.token(aud="api://kbfs"), audience="api://kbfs") == ANN
    for token in (provider.token(), provider.token(aud="api://kbfs2")):
        with pytest.raises(Denied, match="another audience"):
            person(provider, token, audience="api://kbfs")


def test_another_claim_can_name_the_person_but_not_with_an_unverified_address(provider):
    assert person(provider, provider.token(email_verified=False), claim="sub") == "7"
    assert person(provider, provider.token(upn=ANN, email_verified=None), claim="upn") == ANN
    with pytest.raises(Denied, match="somebody else's"):
        person(provider, provider.token(upn=ANN, email_verified=False), claim="upn")
    claim = "https://example.org/email"
    token = provider.token(**{claim: "bob@example.com", f"{claim}_verified": True})
    assert person(provider, token, claim=claim) == "bob@example.com"
    with pytest.raises(Denied, match="somebody else's"):
        person(provider, provider.token(**{claim: "bob@example.com"}), claim=claim)


def test_only_sound_public_keys_for_signing_are_taken(provider):
    good = {name: provider.key[name] for name in ("kty", "n", "e")} | {"alg": "RS256"}
    short = rsa.generate_private_key(65537, 1024).public_key()
    unfit = [
        provider.key,  # with its secret
        good | {"use": "enc"},
        good | {"alg": "HS256"},
        good | {"n": 5},
        {"kty": "oct", "k": "c2VjcmV0"},
        {"kty": []},
        jwt.algorithms.RSAAlgorithm.to_jwk(short, as_dict=True),
    ]
    taken = claims.signing_keys([*unfit, good | {"kid": "good"}])
    assert [(key.key_id, key.algorithm_name) for key in taken] == [("good", "RS256")]

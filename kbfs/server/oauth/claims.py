"""Decides whom an access token names. Its errors quote nothing that the provider has not signed."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jwt

from kbfs import checks
from kbfs.model.errors import Denied, Invalid
from kbfs.server.oauth.terms import Terms

# By a key's type and curve. None has a shared secret, with which a public key could sign.
_ALGORITHMS = {
    ("RSA", None): ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    ("EC", "P-256"): ("ES256",),
    ("EC", "P-384"): ("ES384",),
    ("EC", "P-521"): ("ES512",),
    ("OKP", "Ed25519"): ("EdDSA",),
}
_LEAST_RSA_BITS = 2048
_LONGEST = 32_000  # characters of a token
_CLOCK_AHEAD = 60  # seconds by which the provider's may be
_EXPIRED = "The access token has expired; refresh it, or sign in again."


class Expired(Denied):
    """An access token has run out, as they all do. Its client gets another."""


class Signer(NamedTuple):
    """The key that a token says it was signed with."""

    key_id: str | None
    algorithm: str

    def among(self, keys: Iterable[jwt.PyJWK]) -> list[jwt.PyJWK]:
        fitting = (key for key in keys if key.algorithm_name == self.algorithm)
        return [key for key in fitting if self.key_id in (None, key.key_id)]


def signing_keys(published: Iterable[dict[str, Any]]) -> Iterator[jwt.PyJWK]:
    """Each sound key of a key set, once for each algorithm that it may be used with."""
    for each in published:
        if each.get("use", "sig") != "sig" or "d" in each:  # "d" is a private key's secret
            continue
        with contextlib.suppress(jwt.PyJWTError, TypeError, ValueError):
            for algorithm in _ALGORITHMS.get((each.get("kty", ""), each.get("crv")), ()):
                if each.get("alg", algorithm) == algorithm:
                    key = jwt.PyJWK(each, algorithm)
                    if key.key_type != "RSA" or key.key.key_size >= _LEAST_RSA_BITS:
                        yield key


def signer_of(token: str, terms: Terms) -> Signer:
    """Refuses what no key could make good, so that the provider is not asked for one."""
    if len(token) > _LONGEST:
        raise Denied(f"An access token has at most {_LONGEST:,} characters; give it fewer claims.")
    try:
        unproven = jwt.decode_complete(token, options={"verify_signature": False})
    except (jwt.PyJWTError, ValueError, RecursionError):
        raise Denied(
            "That is neither a kbfs token nor a signed JWT, and kbfs cannot check an opaque or "
            f"encrypted token; have the provider issue JWT access tokens for {terms.audience}."
        ) from None
    header = unproven["header"]
    if unproven["payload"].get("iss") != terms.issuer:
        raise Denied(f"The access token is from another issuer; sign in at {terms.issuer}.")
    if not any(header.get("alg") in each for each in _ALGORITHMS.values()):
        raise Denied(
            "The access token's algorithm is not accepted; have the provider sign with a key "
            "that it publishes, as by RS256."
        )
    if str(header.get("typ", "jwt")).lower().removeprefix("application/") not in ("jwt", "at+jwt"):
        raise Denied("That JWT is of another type; send an access token.")
    return Signer(header.get("kid"), header["alg"])


def person_in(token: str, keys: Iterable[jwt.PyJWK], terms: Terms) -> str:
    """The person's name, if one of the keys has signed the token, for this server and for now."""
    claims = _proven(token, keys, terms)
    if int(claims["exp"]) <= time.time():
        raise Expired(_EXPIRED)
    if "cnf" in claims:
        raise Denied(
            "The access token is bound to a client's key, which kbfs cannot check; have the "
            "provider issue bearer tokens."
        )
    name = claims.get(terms.claim)
    try:
        person = checks.person(name if isinstance(name, str) else "", terms.claim)
    except Invalid:
        raise Denied(
            f'The access token has no name in its claim "{terms.claim}"; have the provider add '
            "it, or choose another with --oauth-claim."
        ) from None
    if flag := _missing_proof(claims, terms.claim):
        raise Denied(
            f'The access token does not have "{flag}": true, so {person} may be somebody '
            "else's address; verify it at the provider, and have that claim added."
        )
    return person


def _proven(token: str, keys: Iterable[jwt.PyJWK], terms: Terms) -> dict[str, Any]:
    for key in keys:
        try:
            return jwt.decode(
                token,
                key,
                [key.algorithm_name],
                options={"require": ["exp", "aud"]},
                audience=terms.audience,
                issuer=terms.issuer,
                leeway=_CLOCK_AHEAD,
            )
        except jwt.InvalidSignatureError:
            continue
        except jwt.ExpiredSignatureError:
            raise Expired(_EXPIRED) from None
        except jwt.InvalidAudienceError:
            raise Denied(
                f"The access token is for another audience than {terms.audience}; have the "
                "provider name that, or give its own name for kbfs in --oauth-audience."
            ) from None
        except (jwt.PyJWTError, TypeError, OverflowError) as error:
            reason = str(error).rstrip(".")
            raise Denied(f"The access token is not valid ({reason}); sign in again.") from None
    raise Denied("The access token is not signed by a key of the provider; sign in again.")


def _missing_proof(claims: dict[str, Any], claim: str) -> str | None:
    """Some providers let anybody type in any address. This gives the claim that should vouch for
    the name, if it is an address and that claim does not."""
    if claim.endswith("email"):  # perhaps in a namespace, as https://example.org/email
        flag = f"{claim}_verified"
    elif claims[claim] == claims.get("email") and "email_verified" in claims:
        flag = "email_verified"
    else:
        return None
    return None if claims.get(flag) is True or claims.get(flag) == "true" else flag

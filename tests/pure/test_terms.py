"""Denied terms and secrets."""

import base64
import random

import pytest

from kbfs.model.access import Rules
from kbfs.text.scanner import Scanner
from kbfs.text.secrets import secrets_in
from kbfs.text.terms import Terms


@pytest.mark.parametrize("filler", [0, 40], ids=["few terms", "many terms"])
def test_terms_ignore_case_accents_and_separators_and_respect_edges(filler):
    terms = Terms(
        ["Acme Corp", "joão", "ana", "東京", "straße", *(f"zq{n}x" for n in range(filler))]
    )
    for text in [
        "ACME_CORP",
        "at acme-corp.",
        "AcmeCorp",
        "acmecorp",
        "myAcmeCorpClient",
        "Acme\r\nCorp",
        "ácme  çorp's",
        "acme%20corp",
        "ac\u00adme corp",
        "\uff21cme Corp",
        "JOAO",
        "Joa\u0303o",
        "ana@example.com",
        "ana2",
        "私は東京に",
        "STRASSE",
        "Jo\\u00e3o",
        "/Jo%C3%A3o",
        "Jo&atilde;o",
        "Acme&nbsp;Corp",
        "Acme\\nCorp",
        "A.N.A.",
        "ana-9b2463b9b2463b9b2463b9b2463b",
        "clients/" * 10 + "AcmeCorp/2026",
    ]:
        assert terms.first(text), text
    for text in [
        "banana",
        "analysis",
        "Acme Corporation",
        "acme",
        "Bananas",
        "an a",
        "Xk3Ana9qLr0aZp7TtYw2vUe8nDsQq1Zx8",
        "ba\u00adnana",
        "",
    ]:
        assert terms.first(text) is None, text
    assert list(terms.find("x\nAna and\nacme\ncorp")) == [("ana", 1), ("Acme Corp", 3)]
    assert terms.first(base64.encodebytes(random.Random(0).randbytes(57 * 3000)).decode()) is None


def test_secrets_are_told_from_prose_and_placeholders():
    tail = "a1B2c3D4e5" * 4
    for text in [
        "AKIA" + "Q7" * 8,
        f"ghp_{tail}",
        f"key sk-ant-api03-{tail}.",
        f"sk-{tail}",
        f"xoxb-12-{tail}",
        f"sk_live_{tail}",
        "-----BEGIN OPENSSH " + "PRIVATE KEY-----",
        f"eyJ{tail}.eyJ{tail}.{tail}",
        "postgres://app:hunter@db/x",
        f"Authorization: Bearer {tail}",
        'DB_PASSWORD="hunter2hunter2"',
        f'{{"apiKey": "{tail}"}}',
        "senha: abc12345",
        "- **Password:** Hunter2026x",
        "**API key**: abcd1234efgh5678",
        "DB_PASS=s3cr3tPw99",
        f"OPENAI_KEY={tail}",
        "postgres://app:P4SSW0RD99@db/x",
        '{\\"password\\": \\"Hunter2026x\\"}',
        f"\\tghp_{tail}",
        f"aws_secret_access_key = {tail}",
    ]:
        assert list(secrets_in(text)), text
    for text in [
        "postgresql://USER:PASSWORD@HOST/db",
        "https://user:${PASSWORD}@host",
        "token: <your token>",
        "password = get_password2(user)",
        "the task-management-overview-document",
        "key: version2026",
        "commit 9b2463b9b2463b9b2463b9b2463b9b2463b9b246",
        "Token: required",
        "token = base64.b64encode",
        "def f(private_key: Ed25519PrivateKey, x):",
        '"jsonwebtoken": "9.0.0-beta.1"',
        "postgres://postgres:postgres@localhost/db",
        "postgres://app:[secret]@db",
        "api_key = settings.S3_API_KEY",
        "Password: 8-character minimum",
        "bypass: route66north",
        "api_key=$API_KEY_2",
        "http://localhost:8080/a@b",
        "secret: /run/secrets/db1",
        "disk-" + tail,
    ]:
        assert not list(secrets_in(text)), text


def test_a_text_that_starts_like_a_pdf_is_read_whole():
    text = "%PDF-1.4\nFor João, of IBM\n".encode()
    found = Scanner(Rules(("João", "IBM"), False), text).feed(text, is_last=True)
    assert [each.line for each in found] == [2, 2]

"""What is masked, and what must stay."""

import pytest

from kbfs.distill.redaction import redact

TOKEN = "ghp_" + "a1B2c3" * 6
MASKED = {
    "a senha do banco do app para Abacaxi2026!": "a senha do banco do app para [secret]",
    "a senha do banco: Melancia2026": "a senha do banco: [secret]",
    "Password: change to hunter2abc9": "Password: change to [secret]",
    "Senha: trocar para Melancia2026": "Senha: trocar para [secret]",
    "PGPASSWORD=correcthorse curl -u admin:Pa55word": "PGPASSWORD=[secret] curl -u admin:[secret]",
    "cc -I/home/me/inc": "cc -I[path]",
    "+55 11 91234-5678": "[phone]",
    "(+351) 912 345 678": "[phone]",
    "(+1 202-555-0143)": "([phone])",
    "+1 (202) 555-0143 2026-03-01": "[phone] 2026-03-01",
    "+44 (0)20 7946 0958": "[phone]",
    "tel:+442079460958": "tel:[phone]",
    "(11) 91234-5678": "[phone]",
    "ana.b+x@mail.example.com.": "[email].",
    "'joão@exemplo.com.br'": "'[email]'",
    "ana%40example.com": "[email]",
    "https://example.com/?to=ana%2540example.com": "[email]",
    "ana&#64;example.com": "[email]",
    "ana\\@example.com": "[email]",
    "%2Fhome%2Fana%2Ftax.pdf": "[path]",
    "%2B44%2020%207946%200958": "[phone]",
    "/home/ana/x.py to src/x.py": "[path] to src/x.py",
    "/Users/Ana Lima/My Documents/tax.pdf, then": "[path], then",
    "`/srv/client files/a b.txt`": "`[path]`",
    "~/code/x and ~ana/y.": "[path] and [path].",
    "--out=/var/log/x.log": "--out=[path]",
    "C:\\Program Files (x86)\\Ana Lima\\x.txt too": "[path] too",
    "d:/work/x": "[path]",
    "\\\\nas\\ana\\x": "[path]",
    "file:///home/ana/x": "[path]",
    "$HOME/.ssh/id": "[path]",
    TOKEN: "[secret]",
    "password hunter22.": "password [secret].",
    "token 9d41c7e2b8a6035f1d7c4e9b": "token [secret]",
    "postgres://app:s3cr3t@db/x": "postgres://app:[secret]@db/x",
    "q8Zr3Lm0Xv7Tn2Kp9Wd4Hs6Jb1Fc5Ge8Y": "[secret]",
}
STAYS = """password to argon2id; git@example.com:org/app.git; the password for build 2026
2026-03-01 14:30:00+01:00; 01/03/2026; v1.2.3; 1.2.3+20260301120000; 10.0.19045.3803
9fceb02; 9fceb02d0ae598e95dc970b74767f19372d61af8; 123e4567-e89b-12d3-a456-426614174000
src/parser.py; ./tools/x.sh; ../lib/x; docs/home/ana.md; and/or; 24/7; ~5/day; +120 -30 lines
https://example.com/home/docs; GET /users/7; /api/v1/rows; /health; react@19.0.0; @scope/name
logo@2x.png; **/*.py; src/**/x; @/components/Button; 100%; a%20b; R&D; the token parser; <b>x</b>
web/src/components/DeliveryCalendarView2.tsx; test_rounds_half_even_for_2_decimal_places; a / b"""


@pytest.mark.parametrize("text", MASKED)
def test_masked(text):
    assert redact(f"Used {text}") == f"Used {MASKED[text]}"


def test_dates_versions_hashes_and_relative_paths_stay():
    texts = [f"Used {text} here" for text in STAYS.replace("\n", "; ").split("; ")]
    assert [redact(text) for text in texts] == texts


def test_a_private_key_goes_with_its_body():
    assert redact("Put -----BEGIN " + "PRIVATE KEY----- MIIEv abc") == "Put [secret]"


@pytest.mark.parametrize(
    "label", ["`password`:", "_password_", "password →", "password ->", '"senha" para']
)
def test_a_quoted_label_or_an_arrow_marks_a_secret(label):
    assert redact(f"Changed the {label} hunter2abc9") == f"Changed the {label} [secret]"


PASSWORDS = """hunter2abc9 Abacaxi2026! P@ssword1 Summer-2026 Welcome1 Winter.2026 xK9/mQ2+vL8p
xK9(mQ2)vL8p abcd1234 12345678a xK9mQ2vL8p;Zr4w"""
BESIDE_A_PASSWORD = """to OAuth2; to argon2id; to pbkdf2_sha256; in 9fceb02d; from 2026-03-01T10:00Z
(CVE-2026-1234); to HMAC-SHA256; to 100000ms; to v12.10.3; to python3.11; to Auth2Form.tsx
to src/v2auth; to a 12-character minimum; on Windows11; and MD5-hashed; per RFC7613; with psycopg2
at https://example.com/Shop/issues/12; to chpasswd(8); to pkcs12_parse()"""


@pytest.mark.parametrize(
    "form",
    [
        "Changed the password on the staging box to {}.",
        "Changed the password from {0} to {0}",
        "Rotated the admin passwords, and the new one is `{}`",
        "Used {} as the password",
        "Troquei a DB_SENHA que o parser usa por {}",
    ],
)
def test_a_password_is_masked_wherever_its_label_stands(form):
    assert {redact(form.format(each)) for each in PASSWORDS.split()} == {form.format("[secret]")}


@pytest.mark.parametrize("password", ["Abacaxi2026!", "P@ssword1", "xK9mQ2vL8p"])
def test_a_word_that_is_plainly_a_password_needs_no_introduction(password):
    assert redact(f"Reset the password today ({password})") == "Reset the password today ([secret])"


def test_a_name_or_a_number_beside_a_password_s_label_stays():
    rests = BESIDE_A_PASSWORD.replace("\n", "; ").split("; ")
    lines = [f"Moved the password form {rest}" for rest in rests]
    assert [redact(line) for line in lines] == lines

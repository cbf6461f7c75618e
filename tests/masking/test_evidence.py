"""A recording keeps a random-looking word only on evidence that it is plain data."""

import base64
import hashlib
import random
import string

import pytest

from opsim.masking import OPAQUE, Masking, Placeholders, mask

ALPHANUMERIC = string.ascii_letters + string.digits


@pytest.fixture
def chance(request):
    return random.Random(request.node.nodeid)


@pytest.fixture
def word(chance):
    return "".join(chance.choices(ALPHANUMERIC, k=26))


def recorded(value, **fields):
    return Placeholders(Masking(**fields)).hide(lambda walk: walk.value(value))


def encoded(content):
    return base64.b64encode(content).decode()


@pytest.mark.parametrize(
    ("alphabet", "form"),
    [
        (ALPHANUMERIC, "x" * 20),
        (ALPHANUMERIC, "lic_" + "x" * 24),
        (ALPHANUMERIC, f"{'x' * 24}.xxxxxx.{'x' * 27}"),
        (ALPHANUMERIC + "+/", "x" * 43 + "="),
        (ALPHANUMERIC + "-_", "x" * 43),
        ("0123456789abcdef", "x" * 32),
        (string.ascii_uppercase + string.digits, "xxxxx-xxxxx-xxxxx-xxxxx"),
    ],
)
def test_a_random_value_is_masked_under_any_name(chance, alphabet, form):
    keys = ["".join(chance.choice(alphabet) if c == "x" else c for c in form) for _ in range(100)]
    assert [key for key in recorded({"access": keys})["access"] if not OPAQUE.fullmatch(key)] == []


@pytest.mark.parametrize(
    "text",
    [
        "/hooks/%s/send",
        "https://a.test/v1/%s.json?a=1",
        "https://a.test/?id=7&lic=%s",
        "/back?to=%2Fhooks%2F%s",
        "<Access>%s</Access>",
        '{ "value": "%s" }',
        "Use %s to log in.",
        "name,access\nAda,%s\n",
    ],
)
def test_a_random_word_in_a_text_is_masked_and_the_rest_kept(text, word):
    assert OPAQUE.sub("%s", recorded(text.replace("%s", word))) == text


@pytest.mark.parametrize(
    "text",
    [
        '{"orderId": "%s", "also": "%s"}',
        '{"self": "/things/%s", "id": "%s"}',
        '{"MD5OfMessageBody": "%s"}',
        '{"checksum": {"value": "%s"}}',
        '{"Idempotency-Key": "%s"}',
        '{"order": "%s", "path": "/v1/orders/%s/lines"}',
        "https://a.test/p?cursor=%s",
        "https://%s.cdn.test/a",
        "<RequestId>%s</RequestId>",
        "id,owner\n%s,Ada\n",
        "cus_%s",
        "data:font/woff;base64,%s",
        "-----BEGIN CERTIFICATE-----\n%s\n-----END CERTIFICATE-----",
    ],
)
def test_a_random_word_is_kept_on_evidence(text, word):
    assert recorded(text.replace("%s", word)) == text.replace("%s", word)


@pytest.mark.parametrize(
    "text",
    [
        "0b9f3c1e-7a52-4d8e-9c61-2f4e8a7d5b30",
        "01ARZ3NDEKTSV4RRFFQ69G5FAV",
        "GB29NWBK60161331926819",
        "InvalidS3UsEast1RegionalEndpointConfigError",
        "Llama-3.1-8B-Instruct-Q4_K_M",
        "backup-20240101T120000Z",
        encoded(b"\x89PNG\r\n" + bytes(range(60))),
        base64.encodebytes(b"A line of a file, 42.\n" * 9).decode(),
    ],
)
def test_a_name_a_published_id_and_content_are_kept(text):
    assert recorded({"thing": text}) == {"thing": text}


def test_a_generated_password_is_masked_whole():
    assert OPAQUE.fullmatch(recorded("5QX6Qb9^nexgzgpa#DuYA"))


def test_base64_is_no_content_if_it_holds_a_secret(word):
    for text in (word, f"log in with {word}", '{"password": "x"}'):
        assert OPAQUE.fullmatch(recorded(encoded(text.encode())))


def test_the_digest_of_a_text_is_kept_but_not_that_of_a_password():
    digest = hashlib.sha256(b"hello").hexdigest()
    assert recorded({"sum": digest, "text": "hello"})["sum"] == digest
    assert recorded({"sum": digest, "password": "hello"})["sum"] != digest


def test_no_evidence_saves_a_credential(word):
    assert word not in str(recorded({"id": word, "api_key": word}))


def test_a_field_that_is_never_masked_needs_no_evidence(word):
    value = {"share": word, "url": f"/?share={word}"}
    assert recorded(value, never=["share"]) == value


def test_a_report_needs_no_evidence_to_show_an_id(word):
    assert mask(f"POST /orders/{word}/pay") == f"POST /orders/{word}/pay"

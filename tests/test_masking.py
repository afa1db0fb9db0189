import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetdeploy.masking import Redactor

SECRET = "s3cr3tV4lue"
mask = Redactor().mask


@pytest.mark.parametrize(
    "text",
    [
        "curl https://me:§@host.example/x",
        "psql postgres://app:§@db.example:5432/app",
        "redis://:§@cache.example",
        "curl 'https://api.example/x?a=1&api_key=§&b=2'",
        "curl -fsS -u me:§ https://x.example",
        "curl -H 'Authorization: Bearer §' x",
        'curl -H "X-Api-Key:§" x',
        "curl -H 'Authorization: token §' x",
        "PGPASSWORD=§ pg_dump",
        "AWS_SECRET_ACCESS_KEY='§ and more' aws",
        "export DB_PASS=§",
        "MYSQL_PWD=§ mysql",
        "tool --password §",
        "tool --api-key=§",
        "tool -token §",
        "tool --opt=password=§",
        "mysqldump -u root -p§ db",
        "sshpass -p § ssh x",
        "redis-cli -h x -a § ping",
        "openssl enc -pass pass:§",
        '{"apiKey": "§", "a": 1}',
        'curl -d "{\\"token\\":\\"§\\"}"',
        "  password: § with spaces",
        "secret = §",
        "client_secret = '§'",
        "<password>§</password>",
        "requirepass §",
        "error: invalid token: §",
        "https://hooks.slack.com/services/T0/B0/§",
        "https://chat.example/api/webhooks/123/§",
        "https://hc-ping.com/§",
        "https://api.example/bot123456789:§§§/send",
        "echo ghp_§§",
        "-----BEGIN OPENSSH PRIVATE KEY-----\n§\n§\n-----END OPENSSH PRIVATE KEY-----",
        "login §§§",
    ],
)
def test_credentials_are_masked(text):
    masked = mask(text.replace("§", SECRET))

    assert SECRET not in masked
    assert "***" in masked
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "ssh -i ~/.ssh/id_ed25519 -p 22 git@host.example",
        "mkdir -p /var/backups && mysql -p",
        "key=/etc/ssl/site.key",
        "restic --password-file /etc/restic/pw backup",
        'curl -H "Authorization: Bearer $TOKEN" x',
        "TOKEN=$(cat t) run",
        "PATH=/usr/bin:/bin",
        "max_tokens: 4096",
        "https://host.example:8443/a/b@c",
        "certbot renew --keyring x",
        "git checkout 0123456789abcdef0123456789abcdef01234567",
        "use_auth: true",
        "task-runner-for-the-night",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


def test_a_known_value_is_masked_in_each_spelling():
    redactor = Redactor(known_values=["it's a/secret", "ab"])

    assert (
        redactor.mask("it's a/secret, it%27s%20a%2Fsecret, 'it'\"'\"'s a/secret', ab")
        == "***, ***, '***', ab"
    )


def test_digests_depend_on_the_key():
    assert Redactor(b"one").digest("x") == Redactor(b"one").digest("x") != Redactor(b"two").digest("x")


PIECES = [
    "token",
    "=",
    ": ",
    '"',
    "'",
    "\\",
    "\n",
    " ",
    "x",
    "https://",
    "@",
    "--password ",
    "$(",
    "curl -u ",
]


@given(st.lists(st.sampled_from([*PIECES, "-----BEGIN PRIVATE KEY-----"])).map("".join))
def test_masking_keeps_every_line_in_its_place(text):
    assert mask(text).count("\n") == text.count("\n")

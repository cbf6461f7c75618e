import shlex
import subprocess

import pytest

from opsim.masking import mask, mask_command


@pytest.mark.parametrize(
    "line",
    [
        "pay --api-key %s --password=%s --retries 3",
        "pay '--password=two %s' --client-secret 'two %s'",
        "env API_TOKEN=%s 'DB_PASSWORD=two %s' pay postgres://u:%s@h/d",
        "curl -H 'Authorization: Bearer %s' -su admin:%s -d '{\"password\": \"%s\"}' localhost",
        "sh -c 'API_KEY=%s pay --password \"two %s\" && echo done'",
        "opsim explore --check 'PGPASSWORD=%s psql -c select'",
    ],
)
def test_the_secrets_of_a_command_are_hidden_and_the_rest_kept(line):
    hidden = line.replace("two %s", "***").replace("%s", "***")
    assert mask_command(shlex.split(line.replace("%s", "hunter2"))) == shlex.split(hidden)


@pytest.mark.parametrize(
    "line",
    [
        "pay --max-tokens=500 --token-file=./t --token USDC --password-stdin x --no-password db",
        "pay --password --verbose",
        "opsim explore --key 'POST /refunds=headers.idempotency-key' --key body.dedup_key",
        """sh -c 'curl -H "Authorization: Bearer $API_TOKEN" --password "${P}" -d "$0" $URL'""",
        "docker run -u 1000:1000 image python -u pay.py",
    ],
)
def test_a_command_without_secrets_stays_as_it_is(line):
    assert mask_command(shlex.split(line)) == shlex.split(line)


def test_a_script_does_not_show_what_a_later_word_names():
    words = ["sh", "-c", "echo c0mmand-s3cret", "--password", "c0mmand-s3cret"]
    assert mask_command(words) == ["sh", "-c", "echo ***", "--password", "***"]


@pytest.mark.parametrize(
    "line",
    [
        "mysql -p%s shop",
        "/usr/bin/mysqldump -h db -P 3306 -e 'select 1; select 2' -p%s",
        "docker exec db mariadb -uroot -p%s",
        "redis-cli -h cache -p 6379 -a %s flushall",
        "docker login -u ada@example.com -p %s registry.test",
        "mongosh -u ada -p %s shop",
        "sqlcmd -S db -U sa -P %s",
        "sshpass -p %s ssh -p 22 ada@host",
        "sshpass -p%s scp -p a host:b",
        "valkey-cli -a %s ping",
        "docker login -p %s -u ada",
        "ldapsearch -x -D cn=ada -w %s",
        "unzip -P %s a.zip",
        "7z x -p%s a.7z",
    ],
)
@pytest.mark.parametrize("password", ["hunter2", "secret", "123456", "two words;!"])
def test_a_password_after_a_short_option_is_hidden_in_any_form_of_the_command(line, password):
    words = [word.replace("%s", password) for word in shlex.split(line)]
    hidden = shlex.split(line.replace("%s", "***"))
    assert mask_command(words) == hidden
    assert mask({"args": tuple(words)}) == {"args": hidden}
    for script in (line.replace("%s", shlex.quote(password)), shlex.join(words)):
        assert shlex.split(mask_command(["sh", "-c", script])[2]) == hidden
    if "select" not in line:
        failure = mask(str(subprocess.CalledProcessError(1, words)))
        assert failure == str(subprocess.CalledProcessError(1, hidden))


@pytest.mark.parametrize(
    "line",
    [
        "mkdir -p build",
        "python -u pay.py -p gold -a acct_42",
        "psql -U ada -p 5432",
        "docker run --name mysql -p3306:3306 -u app -p 127.0.0.1:80:80/tcp image",
        "mysql -p shop",
        "sshpass -f file ssh -p 2222 host",
        "ssh login -p 2222",
        "mysql -p$DB_PASSWORD",
        'redis-cli -a "${PASSWORD}" ping',
    ],
)
def test_a_short_option_that_holds_no_password_stays(line):
    words = shlex.split(line)
    assert mask_command(words) == mask(words) == words
    assert mask(line) == line


def test_a_short_option_belongs_to_its_own_command():
    script = "redis-cli ping && cp -a here there; mysql shop; find . -print"
    assert mask(script) == script

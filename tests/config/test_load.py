import pytest

from akelb.config import load
from akelb.errors import ConfigError
from tests.config.samples import make_config

SAMPLE = """\
cluster: cluster-a
bigip:
  urls: [https://127.0.0.1:8443]
  partition: akelb
  username: admin
  password_file: password
address_pools:
  default: [203.0.113.0/25]
"""


@pytest.fixture
def write(tmp_path):
    (tmp_path / "password").write_text("s3cret\n")

    def write(content):
        path = tmp_path / "akelb.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def refusal(path):
    with pytest.raises(ConfigError) as caught:
        load(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert "\n" not in str(caught.value)
    return str(caught.value).removeprefix(f"{path}: ")


def in_bigip(line):
    return SAMPLE.replace("bigip:\n", f"bigip:\n  {line}\n")


def test_paths_start_at_the_files_directory(write, tmp_path, monkeypatch):
    write(SAMPLE + "kubeconfig: password\n")
    monkeypatch.chdir(tmp_path.parent)
    config = load(f"{tmp_path.name}/akelb.yaml")
    assert config.bigip.password_file == config.kubeconfig == tmp_path / "password"


@pytest.mark.parametrize(
    "content",
    [
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace(" ", "\N{NO-BREAK SPACE}"),
        f"---\n{SAMPLE}---\n",
        SAMPLE.replace("cluster-a", '" Cluster-A "').replace("default", "Default"),
        SAMPLE.replace("[https://127.0.0.1:8443]", "HTTPS://127.0.0.1:8443/"),
        SAMPLE.replace("[203.0.113.0/25]", "203.0.113.1 - 203.0.113.126"),
        SAMPLE.replace("partition: akelb", "<<: {partition: /akelb}"),
        in_bigip('ca_file: ""\n  traffic_group: ""\n  vlans: []') + 'kubeconfig: ""\n',
        SAMPLE + "listen:\njoin: Active\nresync_interval: 1 M\npoll_interval: 2\ndefault_load_balancer: no\n",
    ],
    ids=range(11),
)
def test_the_way_a_file_is_typed_or_saved_does_not_change_it(write, content):
    assert load(write(content)) == load(write(SAMPLE))


def test_values_that_yaml_would_take_for_numbers_or_booleans_stay_text(write):
    config = load(
        write(SAMPLE + "named_addresses:\n  010: {addresses: 2001:0:0:0:0:0:0:1, namespaces: [no]}\n")
    )
    assert config.named_addresses["010"].addresses == ("2001::1",)
    assert config.named_addresses["010"].namespaces == ("no",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("- a\n", "must be a mapping"),
        (b"cluster: \xe9\n", "not UTF-8"),
        (SAMPLE + "---\n" + SAMPLE, "several YAML documents"),
        (SAMPLE + "#" * 2**20, "larger than 1 MiB"),
        ("a: " + "[" * 2000, "nested too deeply"),
        ("a: !!int x", "misuses a !!tag"),
        (SAMPLE.replace("  urls", "\turls"), "line 3, column 1: not valid YAML: found a tab"),
        (SAMPLE + "cluster: b\n", "line 9: 'cluster' is already set on line 1"),
        (SAMPLE.replace("cluster: cluster-a\n", ""), "cluster: this key is required"),
        (SAMPLE.replace("cluster:", "Cluster:"), "unknown key 'Cluster'; did you mean 'cluster'?"),
        (SAMPLE.replace("partition", "partiton"), "bigip: unknown key 'partiton'; did you mean 'partition'?"),
        (SAMPLE.replace("cluster-a", "a" * 41), "use 1 to 40 letters"),
        (SAMPLE.replace("cluster-a", '"a\\e[2J"'), "cluster: 'a\\x1b[2J' is not a valid name"),
        (SAMPLE.replace("https:", "http:"), "bigip.urls[0]: must start with https://"),
        (SAMPLE.replace("8443", "8443/mgmt"), "bigip.urls[0]: must be https://HOST"),
        (SAMPLE.replace("8443", "84430"), "bigip.urls[0]: must be https://HOST"),
        (SAMPLE.replace("[https://127.0.0.1:8443]", "[]"), "bigip.urls: must not be empty"),
        (SAMPLE.replace("n: akelb", "n: a b"), "bigip.partition: 'a b' is not a partition's name"),
        (in_bigip("ca_file: ca.pem"), "ca.pem': No such file"),
        (in_bigip("ca_file: ."), "Is a directory"),
        (in_bigip("ca_file: password\n  insecure_skip_verify: true"), "remove one of them"),
        (in_bigip("max_in_flight: 0"), "bigip.max_in_flight: must be greater than or equal to 1"),
        (in_bigip("max_in_flight: many"), "bigip.max_in_flight: must be a whole number"),
        (in_bigip("sync_group: a; b"), "bigip.sync_group: 'a; b' is not a device group's name"),
        (in_bigip("vlans: [a, b c]"), "bigip.vlans[1]: 'b c' is neither NAME nor /PARTITION/NAME"),
        (SAMPLE.replace("/25", "/33"), "address_pools.default.ranges[0]: '203.0.113.0/33' is not a CIDR"),
        (SAMPLE + "  Default: [10.0.0.1]\n", "address_pools: 'default' is given twice"),
        (
            SAMPLE + "  b: {range: [10.0.0.1]}\n",
            "address_pools.b: unknown key 'range'; did you mean 'ranges'?",
        ),
        (SAMPLE + "  b:\n", "address_pools.b.ranges: must not be empty"),
        (SAMPLE + "  b: {ranges: 10.0.0.1, namespaces: }\n", "b.namespaces: name at least one namespace"),
        (SAMPLE + "  b: {ranges: 10.0.0.1, namespaces: []}\n", "b.namespaces: name at least one namespace"),
        (SAMPLE + "named_addresses: {a: 10.0.0.1, b: 10.0.0.1}\n", "10.0.0.1 is named both a and b"),
        (SAMPLE + "named_addresses: {a: [10.0.0.1, 10.0.0.2]}\n", "one IPv4 and one IPv6"),
        (SAMPLE + "resync_interval: -5s\n", "resync_interval: '-5s' is not between 10ms and 24h"),
        (SAMPLE + "resync_interval: 1 30s\n", "is not a duration"),
        (SAMPLE + "resync_interval: [1]\n", "resync_interval: must be a single value"),
        (SAMPLE + "join: passive\n", "join: 'passive' is not one of active, standby"),
        (SAMPLE + "listen: 9090\n", "listen: must be HOST:PORT"),
        (SAMPLE + "node_address: Hostname\n", "is not one of InternalIP, ExternalIP"),
        (SAMPLE + "leader_election: false\n", "leader_election: must be a mapping"),
    ],
    ids=lambda value: "" if len(value) > 80 or "\n" in str(value) else None,
)
def test_a_wrong_file_gets_one_line_with_the_key_and_the_cause(write, content, message):
    assert message in refusal(write(content))


def test_a_missing_file_is_named(tmp_path):
    assert refusal(tmp_path / "none.yaml") == "cannot read the configuration: No such file or directory"


@pytest.mark.parametrize(
    "content",
    [
        "hunter2\n",
        in_bigip("password: hunter2"),
        in_bigip("password: *hunter2"),
        in_bigip("password: !hunter2"),
        in_bigip("password: !!int hunter2"),
        in_bigip('password: "hunter2'),
        in_bigip("password: hunter2: x"),
        "bigip: {password:hunter2}\ncluster: a\n",
        SAMPLE.replace("password_file: password", "password_file: hunter2"),
        SAMPLE.replace("https://", "https://admin:hunter2@"),
    ],
    ids=range(10),
)
def test_a_password_in_the_wrong_place_is_never_echoed(write, content):
    assert "hunter2" not in refusal(write(content))


def test_a_command_that_needs_only_the_device_works_without_the_kubeconfig(write):
    path = write(SAMPLE + "kubeconfig: gone\n")
    assert refusal(path).startswith("kubeconfig: cannot read")
    assert load(path, device_only=True).cluster == "cluster-a"


def test_the_password_is_read_afresh_without_its_line_ending(write):
    bigip = load(write(SAMPLE)).bigip
    assert bigip.read_password() == "s3cret"
    bigip.password_file.write_bytes("\N{BYTE ORDER MARK} new one \r\n".encode())
    assert bigip.read_password() == " new one "


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n", "on one line"),
        (b"admin\nhunter2\n", "on one line"),
        (b"\xff", "UTF-8"),
        (None, "No such file"),
    ],
)
def test_an_unusable_password_file_is_explained(write, content, message):
    bigip = load(write(SAMPLE)).bigip
    if content is None:
        bigip.password_file.unlink()
    else:
        bigip.password_file.write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        bigip.read_password()


def test_names_on_the_device_become_full_paths():
    bigip = make_config({"vlans": ["Out", "/akelb/in", "Common/Out"], "traffic_group": "tg-2"}).bigip
    assert bigip.vlans == ("/Common/Out", "/akelb/in")
    assert bigip.traffic_group == "/Common/tg-2"


@pytest.mark.parametrize(("given", "seconds"), [("100ms", 0.1), (0.25, 0.25), ("1m 30s", 90), (" 2S ", 2)])
def test_durations_are_seconds(given, seconds):
    assert make_config(poll_interval=given).poll_interval == seconds


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("127.0.0.1:9090", ("127.0.0.1", 9090)),
        (":9090", ("0.0.0.0", 9090)),
        ("[::]:9090", ("::", 9090)),
        (("::1", 0), ("::1", 0)),
    ],
)
def test_listen_is_a_host_and_a_port(given, expected):
    assert make_config(listen=given).listen == expected

"""From bytes to text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.errors import SetupError
from service.files.text import TextFile, read_text


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "a.txt").write_bytes(content)
        return read_text(tmp_path / "a.txt")

    return read


@pytest.mark.parametrize("text", ["Menu→Print", "Sold✓", "Café ½", "한국 퀴\n", "🙂", ""])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("plain_lines", [0, 30_000])
def test_unicode_is_read_as_it_was_written(read, caplog, text, encoding, plain_lines):
    text = "plain letters\n" * plain_lines + text
    assert read(text.encode(encoding)) == text
    assert not caplog.text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r")))
def test_any_valid_utf8_under_a_first_line_is_unchanged(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes(f"퀴\n{text}".encode())
    assert "".join(TextFile.read(path).lines()) == f"퀴\n{text}"


@pytest.mark.parametrize(
    ("content", "text", "doubt"),
    [
        ("a\r\nCrème".encode("cp1252"), "a\nCrème", "Windows-1252, which gives 'Crème'"),
        ("a\rCrème".encode("mac_roman"), "a\nCrème", "Mac Roman, which gives 'Crème'"),
        (
            "Mám, mám řadu".encode("cp1250"),
            "Mám, mám øadu",
            "gives 'mám', 'øadu'. If that is wrong, save it as UTF-8",
        ),
    ],
)
def test_a_code_page_is_never_assumed_in_silence(read, caplog, content, text, doubt):
    assert read(content) == text
    assert doubt in caplog.text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Верните мои деньги", "cp1251"),
        ("Θέλω επιστροφή χρημάτων", "cp1253"),
        ("أريد استرداد أموالي", "cp1256"),
        ("返金してください", "shift_jis"),
        ("我要退款", "gbk"),
        ("환불해 주세요", "euc_kr"),
        ("Zapłaciłem dwa razy, proszę o zwrot pieniędzy", "cp1250"),
        ("Prosím o vrácení peněz", "cp1250"),
        ("Kártyámról kétszer vonták le, előre köszönöm", "cp1250"),
        ("Nu pot să îmi schimb parola şi adresa", "cp1250"),
        ("Ne mogu pronaći svoj račun", "cp1250"),
        ("Siparişim gelmedi, şifremi değiştiremiyorum", "cp1254"),
        ("Prašau grąžinti pinigus", "cp1257"),
        ("Ich möchte mein Geld zurück", "cp850"),
        ("Je veux être remboursé", "mac_roman"),
    ],
)
@pytest.mark.parametrize("plain_lines", [1, 30_000])
def test_a_file_in_another_code_page_is_refused_and_not_garbled(read, text, encoding, plain_lines):
    message = r"in doubt: Windows-1252 gives .*; save it as UTF-8"
    with pytest.raises(SetupError, match=message):
        read(("plain letters\n" * plain_lines + text).encode(encoding))


def test_windows_text_with_the_line_endings_of_an_old_mac_is_refused_and_not_garbled(read):
    with pytest.raises(SetupError, match="in doubt: Mac Roman gives 'Ítre', 'remboursÈ'"):
        read("text\rJe veux être remboursé".encode("cp1252"))


@pytest.mark.parametrize(
    "text",
    ["Þetta þýðir að ég á", "Päättää, jäääär", "« Déjà payé… » 5 m³", "Hola¿qué? Olééééé", "€€€€"],
)
def test_western_text_is_not_taken_for_another_code_page(read, text):
    assert read(text.encode("cp1252")) == text


@pytest.mark.parametrize(
    "content",
    ["Café\nThé ".encode() + "it\u2019s".encode("cp1252"), "Café\nThé → ✓".encode()[:-1]],
    ids=["a pasted line", "a cut character"],
)
def test_utf8_with_a_stray_byte_is_refused_and_not_garbled(read, content):
    with pytest.raises(SetupError, match="line 2: the file is mostly UTF-8, but the byte 0x"):
        read(content)


@pytest.mark.parametrize(
    "content",
    [b"PK\x03\x04\x14\x00\xff", "text".encode("utf-32"), "text".encode("utf-16")[:-1]],
)
def test_what_is_not_text_is_refused(read, content):
    with pytest.raises(SetupError, match="save it as UTF-8"):
        read(content)

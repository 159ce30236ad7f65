import gzip
import random
import subprocess
import sys

import pytest
from django.core.files.base import ContentFile

import agentkit
from agentkit.exceptions import InvalidInput
from agentkit.formats import code_pages


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Kettle;£12", "cp1252"),
        ("Straße;12", "cp1252"),
        ("Milk;½ l", "cp1252"),
        ("£", "cp1252"),
        ("café;5 €\r\n", "cp1252"),
        ("item;price\r\ncafé;5 €\r\n“Crème brûlée”;7 €\r\n", "cp1252"),
        ("Чайник;450", "cp1251"),
        ("Товар;Цена\r\nЧайник;450\r\n", "koi8-r"),
        ("Προϊόν;Τιμή\r\nΒραστήρας;450\r\n", "cp1253"),
        ("מוצר;מחיר\r\nקומקום חשמלי;450\r\n", "cp1255"),
        ("المنتج;السعر\r\nغلاية;450\r\n", "cp1256"),
        ("สินค้า;ราคา\r\nกาต้มน้ำ;450\r\n", "cp874"),
        ("水壶;450", "gbk"),
        ("商品名稱;價格\r\n電熱水壺;450\r\n", "big5"),
        ("商品;価格\r\nやかん;450\r\n", "shift_jis"),
        ("商品;価格\r\nやかん;450\r\n", "euc-jp"),
        ("상품;가격\r\n주전자;450\r\n", "euc-kr"),
    ],
)
def test_text_in_a_usual_code_page_is_read(text_of, text, encoding):
    assert text_of(text.encode(encoding)) == text


def test_the_model_is_told_which_code_page_was_assumed(chat, model):
    agentkit.run(chat, "", files=[ContentFile("Чайник;450".encode("cp1251"), "a.csv")])
    (text,) = model.prompts[0].texts("user")
    assert "cp1251 was assumed" in text
    assert "\nЧайник;450\n" in text


@pytest.mark.parametrize("names", [["cp1250"], ["cp1252", "windows-1250"]])
def test_a_project_lists_its_own_code_pages(attach, configure, names):
    configure(TEXT_ENCODINGS=names)
    file = attach("Czajnik żółty;450".encode("cp1250"))
    assert file.read().decode() == "Czajnik żółty;450"
    assert file.assumed_encoding == "cp1250"


def test_western_price_lists_are_read_as_windows_1252():
    rng = random.Random(1)
    names = ["café", "Kettle", "Straße", "Müller", "thé", "crème", "Sugar", "José", "piña", "Käse", "Öl", "açúcar"]
    values = ["5 €", "€12", "£12", "½ l", "20°C", "12", "3,50 €", "450", "2 m²"]
    for _ in range(100):
        text = "".join(f"{rng.choice(names)};{rng.choice(values)}\r\n" for _ in range(rng.randint(3, 20)))
        assert code_pages.decode(text.encode("cp1252")).text == text


def test_with_no_code_page_listed_only_unicode_is_taken(text_of, configure):
    configure(TEXT_ENCODINGS=[])
    assert text_of("Straße".encode()) == "Straße"
    with pytest.raises(InvalidInput, match="or text file"):
        text_of("Straße".encode("cp1252"))


def test_utf_16_without_its_mark_is_read_as_a_guess(attach):
    file = attach("Kettle;£12\r\n".encode("utf-16-le"))
    assert file.read().decode() == "Kettle;£12\r\n"
    assert file.assumed_encoding == "utf-16-le"


@pytest.mark.parametrize(("end", "encoding"), [("Чайник", "utf-8"), ("Kettle;£12", "cp1252")])
def test_the_whole_of_a_big_file_counts(text_of, end, encoding):
    text = "item;12\n" * 50_000 + end
    assert text_of(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["BMW;3\n", "MZ;1\n", '<meta charset="windows-1252">café', "+AGE-"])
def test_text_that_begins_like_something_else_is_text(text_of, text):
    assert text_of(text.encode()) == text


@pytest.mark.parametrize(
    "data",
    [random.Random(1).randbytes(2000), gzip.compress(b"text"), b"words " * 200 + b"\x00", b"\xff\xfe\x00\xd8a"],
    ids=["noise", "gzip", "one NUL", "broken UTF-16"],
)
def test_a_binary_file_is_refused(attach, data):
    with pytest.raises(InvalidInput, match="'a' is not a PNG"):
        attach(data, "a")


@pytest.mark.slow
def test_no_library_is_imported_before_a_file_needs_it():
    code = """
import sys, django
sys.modules["requests"] = None  # where it is installed, REST framework imports it, and it imports chardet
from django.core.management import call_command
django.setup()
call_command("check")
assert "agentkit.engine.verbs.files" in sys.modules
assert not {"chardet", "docx", "openpyxl", "pillow_heif", "PIL"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_text_can_be_decoded_where_django_has_no_settings():
    code = "from agentkit.formats.code_pages import decode; assert decode(b'Kettle;\\xa312').text == 'Kettle;\\xa312'"
    subprocess.run([sys.executable, "-c", code], env={}, check=True)


def test_a_log_with_colour_codes_is_text(text_of):
    log = "\x1b[31mERROR\x1b[0m Internal Server Error\n" * 50
    assert text_of(log.encode()) == log


def test_a_file_that_was_opened_in_the_wrong_encoding_is_refused_with_the_remedy(chat, tmp_path):
    (path := tmp_path / "a.csv").write_text("Чайник;450", "cp1251")
    with path.open(encoding="utf-8") as file, pytest.raises(InvalidInput, match='the mode "rb"'):
        agentkit.send(chat, "", files=[file])

import pytest

import eventlog as el


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('5" disk', "utf-8"),
        ("Иван", "cp1251"),
        ("Έγκριση", "cp1253"),
        ("完了", "cp932"),
        ("Łukasz", "cp1250"),
        ("Sipariş oluşturuldu ve gönderildi", "cp1254"),
        ("אישור הזמנה", "cp1255"),
        ("إنشاء الطلب", "cp1256"),
        ("客戶確認訂單", "big5"),
        ("客户确认订单", "gb18030"),
        ("주문 생성 완료", "cp949"),
        *((text, "cp1252") for text in ("Muñoz", "Très", "Søren", "“x”")),
        ("Hélène a créé la requête", "cp1252"),
        ("Refund of £5 to the café", "cp1252"),
    ],
)
def test_encoding_is_detected_after_ascii_rows(tmp_path, filler_rows, text, encoding):
    path = tmp_path / "table.csv"
    path.write_bytes(f"id,step,at,user\n{filler_rows}7,{text},x,y\n8,a,b,c\n".encode(encoding))
    steps = el.read_table(path).select("step").collect()["step"]
    assert (len(steps), steps[-2]) == (2 + filler_rows.count("\n"), text)


@pytest.mark.parametrize("text", ["Open", "Prüfen 完了"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_encoding_is_read_without_a_warning(read_content, caplog, text, encoding):
    assert read_content(f"id,step\n1,{text}\n".encode(encoding)).to_dicts() == [
        {"id": "1", "step": text}
    ]
    assert not caplog.records


def test_detected_code_page_is_logged_once(read_content, caplog):
    read_content("id,step\n1,Создание заказа\n".encode("cp1251"))
    (message,) = caplog.messages
    assert "table.csv: read with the detected encoding cp1251" in message


def test_explicit_encoding_overrides_detection(read_content, caplog):
    assert read_content("a,b\n£5,Hélène\n".encode("cp1252"), encoding="cp1252").rows() == [
        ("£5", "Hélène")
    ]
    assert not caplog.records
    with pytest.raises(el.DeclarationError, match="Unknown encoding 'ansi-x'"):
        read_content("a,b\n", encoding="ansi-x")

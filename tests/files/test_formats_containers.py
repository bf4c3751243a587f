"""Mail and archives."""

import io
import struct
import zipfile
from email.message import EmailMessage

import compressed_rtf
import pytest
from PIL import Image, ImageDraw

from forkreduce import ForkReduceError
from forkreduce.files import limits, load
from tests.files.making import SAMPLES, text_of


def mail(body="See below.", subtype="plain", **headers):
    message = EmailMessage()
    for name, value in {"From": "Zoë <z@example.com>", "Subject": "Offer", **headers}.items():
        message[name] = value
    message.set_content(body, subtype=subtype)
    return message


def packed(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def by_attachment(document):
    return {block.meta.get("attachment"): block.text.splitlines()[-1] for block in document.blocks}


def test_a_mail_with_every_kind_of_part():
    message = mail(To="a@example.com", Cc="b@example.com")
    message.add_alternative("<p>The fee is <s>5</s> €4.</p>", subtype="html")
    message.add_attachment("one", filename="a.txt")
    message.add_attachment("two", filename="a.txt")
    message.add_attachment("three")
    message.add_attachment(mail("<p>four</p>", "html"))
    message.add_attachment(b"x", "application", "ms-tnef", filename="winmail.dat")
    document = load(message.as_bytes(), name="a.eml")
    assert text_of(document).startswith(
        "From: Zoë <z@example.com>\nTo: a@example.com\nCc: b@example.com\nSubject: Offer"
    )
    assert by_attachment(document) == {
        None: "The fee is ~~5~~ €4.",
        "a.txt": "one",
        "a (2).txt": "two",
        "attachment.txt": "three",
        "attachment.eml": "four",
    }
    assert [part.split()[0] for part in document.unread_parts] == ["winmail.dat"]


def test_a_logo_and_a_signature_leave_a_mail_complete():
    Image.new("RGB", (90, 30), "navy").save(logo := io.BytesIO(), "PNG")
    message = mail('<p>Agreed.</p><img src="cid:logo">', "html")
    message.add_related(logo.getvalue(), "image", "png", cid="<logo>")
    message.add_attachment(b"x", "application", "pkcs7-signature", filename="smime.p7s")
    document = load(message.as_bytes(), name="a.eml")
    assert document.is_fully_read
    assert "signature" in " ".join(document.notes) and "picture" in " ".join(document.notes)


@pytest.mark.slow
def test_an_attached_screenshot_of_one_line_is_read():
    picture = Image.new("L", (600, 200), 255)
    ImageDraw.Draw(picture).text((20, 60), "Penalty is 900 euros a day", font_size=40)
    picture.save(file := io.BytesIO(), "PNG")
    message = mail()
    message.add_attachment(file.getvalue(), "image", "png", filename="a.png")
    assert by_attachment(load(message.as_bytes(), name="a.eml"))["a.png"] == "Penalty is 900 euros a day"


def test_a_mail_that_is_cut_off_is_not_complete():
    message = mail()
    message.add_attachment("words " * 100, filename="a.txt")
    assert "cut off" in load(message.as_bytes()[:-200], name="a.eml").unread_parts[0]


def compound_file(tree):
    """The container of a .msg file, from nested dicts of small streams."""
    free, end = 0xFFFFFFFF, 0xFFFFFFFE
    entries, small, small_chain = [], bytearray(), []

    def chain(start, count):
        return [*range(start + 1, start + count), end]

    def add(name, value, kind):
        entry = {"name": name, "kind": kind, "next": free, "child": free, "start": 0, "size": 0}
        entries.append(entry)
        number = len(entries) - 1
        if isinstance(value, dict):
            for key, inner in value.items():
                child = add(key, inner, 1 if isinstance(inner, dict) else 2)
                entries[child]["next"], entry["child"] = entry["child"], child
        else:
            entry.update(start=len(small_chain), size=len(value))
            small.extend(value + bytes(-len(value) % 64))
            small_chain.extend(chain(len(small_chain), -(-len(value) // 64)))
        return number

    add("Root Entry", tree, 5)
    entries[0].update(start=18, size=len(small))
    listing = b""
    for each in entries:
        name = each["name"].encode("utf-16-le")
        links = (free, each["next"], each["child"], each["start"], each["size"])
        listing += struct.pack("<64sHBx3I36xIQ", name, len(name) + 2, each["kind"], *links)
    sectors = [0xFFFFFFFD, end, *chain(2, 16), *chain(18, 16)]
    tables = b"".join(struct.pack("<128I", *each, *[free] * (128 - len(each))) for each in (sectors, small_chain))
    header = struct.pack("<16x5H10x8I109I", 62, 3, 0xFFFE, 9, 6, 1, 2, 0, 4096, 1, 1, end, 0, 0, *[free] * 108)
    return b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + header + tables + listing.ljust(8192, b"\0") + small.ljust(8192, b"\0")


def properties(header_size, values):
    streams, listing = {}, bytes(header_size)
    for number, value in values.items():
        kind = {int: 0x3, str: 0x1F, bytes: 0x102}[type(value)]
        listing += struct.pack("<HH4xQ", kind, number, value if kind == 0x3 else 0)
        if kind != 0x3:
            streams[f"__substg1.0_{number:04X}{kind:04X}"] = value.encode("utf-16-le") if kind == 0x1F else value
    return {**streams, "__properties_version1.0": listing}


def test_an_outlook_mail_with_an_rtf_body_and_a_mail_inside():
    inner = properties(24, {0x37: "Re: terms", 0x1000: "We accept."})
    tree = {
        **properties(32, {0x37: "Offer", 0x1009: compressed_rtf.compress(rb"{\rtf1\ansi The fee is \'804.}")}),
        "__recip_version1.0_#00000000": properties(8, {0xC15: 2, 0x3001: "Sales", 0x39FE: "s@example.com"}),
        "__attach_version1.0_#00000000": {**properties(8, {0x3705: 5}), "__substg1.0_3701000D": inner},
        "__attach_version1.0_#00000001": properties(8, {0x3707: "a.csv", 0x3701: b"a,b"}),
        "__attach_version1.0_#00000002": properties(8, {0x3707: "linked.pdf"}),
    }
    document = load(compound_file(tree), name="a.msg")
    assert text_of(document).startswith("Cc: Sales <s@example.com>\nSubject: Offer\n")
    assert by_attachment(document) == {None: "The fee is €4.", "Re: terms.msg": "We accept.", "a.csv": "a | b"}
    assert [part.split()[0] for part in document.unread_parts] == ["linked.pdf"]


def test_a_mail_that_is_packed_in_its_signature():
    signed = (SAMPLES / "signed.p7m").read_bytes()
    message = EmailMessage()
    message.set_content(signed, "application", "pkcs7-mime")
    tree = {
        **properties(32, {0x1A: "IPM.Note.SMIME", 0x37: "Offer"}),
        "__attach_version1.0_#00000000": properties(8, {0x3707: "smime.p7m", 0x3701: signed}),
    }
    for document in (load(message.as_bytes(), name="a.eml"), load(compound_file(tree), name="a.msg")):
        assert text_of(document).endswith("The fee is 400.")
        assert document.notes == ["Its digital signature was not checked."]


@pytest.mark.parametrize("kind", ["emf", "wmf"])
@pytest.mark.parametrize(("name", "end", "is_read"), [("logo", None, True), ("logo", 99, False), ("page", None, False)])
def test_a_metafile_is_unread_unless_it_is_a_logo(kind, name, end, is_read):
    message = mail()
    message.add_related(
        (SAMPLES / f"{name}.{kind}").read_bytes()[:end], "image", kind, filename=f"a.{kind}", disposition="inline"
    )
    assert load(message.as_bytes(), name="a.eml").is_fully_read == is_read


def test_names_in_an_archive_are_only_labels():
    clutter = dict.fromkeys(["__MACOSX/._a.txt", "b/.DS_Store", "Thumbs.db", "b/"], "")
    data = packed({"../a.txt": "one", "/a.txt": "two", "b\\c.txt": "three", **clutter})
    assert by_attachment(load(data, name="a.zip")) == {"a.txt": "one", "a (2).txt": "two", "b/c.txt": "three"}


@pytest.mark.parametrize(("offset", "cause"), [(8, "encrypted"), (16, "damaged"), (24, "damaged")])
def test_a_bad_member_is_listed_and_the_rest_read(offset, cause):
    data = bytearray(packed({"bad.txt": "one", "good.txt": "two"}))
    data[data.index(b"PK\x01\x02") + offset] ^= 1  # its flags, its checksum, or its declared size
    document = load(bytes(data), name="a.zip")
    assert by_attachment(document) == {"good.txt": "two"}
    assert document.unread_parts[0].startswith(f"bad.txt was not read. It is {cause}")


@pytest.mark.parametrize(("limit", "value"), [("MAX_INNER_FILES", 7), ("MAX_INNER_BYTES", 5000)])
def test_limits_hold_across_all_depths(monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    inner = packed({f"{number}.txt": "word " * 200 for number in range(3)})
    assert load(packed({"a.zip": inner}), name="a.zip").is_fully_read
    with pytest.raises(ForkReduceError) as caught:
        load(packed({"a.zip": inner, "b.zip": inner}), name="a.zip")
    assert caught.value.code == "file_too_large"


def test_what_lies_too_deep_is_listed():
    data = packed({"a.txt": "deepest"})
    for _ in range(6):
        data = packed({"a.txt": "shallow", "a.zip": data})
    document = load(data, name="a.zip")
    assert "deepest" not in text_of(document)
    assert "more than 5 files deep" in document.unread_parts[0]

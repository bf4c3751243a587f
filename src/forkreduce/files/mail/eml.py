"""Mail in the Internet's own format, which most programs save as .eml."""

from __future__ import annotations

import mimetypes
import re
from collections.abc import Mapping
from email import message_from_bytes, policy
from email.message import EmailMessage
from typing import cast

from ...types.errors import ForkReduceError
from ..content import Attachment, Content, Paragraph
from ..damage import refusing_damage
from ..html.reader import html_content
from ..text import decode_text, text_paragraphs
from .signed import signed_mail

UNCHECKED_SIGNATURE = "Its digital signature was not checked."
HEADERS = ("From", "To", "Cc", "Bcc", "Date", "Subject")
SIGNATURE = re.compile(r"application/(x-)?(pkcs7|pgp)-signature")

_SEALED = re.compile(r"application/(x-)?pkcs7-mime")
_SUFFIXES = {"message/rfc822": ".eml", "text/rtf": ".rtf", "application/rtf": ".rtf", "text/calendar": ".txt"}
_CUT_OFF = ("CloseBoundaryNotFoundDefect", "StartBoundaryNotFoundDefect")


@refusing_damage("a mail")
def read_eml(data: bytes) -> Content:
    message = message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=policy.default)
    if not any(name in message for name in (*HEADERS, "Content-Type")):
        raise ForkReduceError("It is damaged, or not a mail: it has no headers.", code="damaged_file")
    content = headed({name: _header(message, name) for name in HEADERS})
    _read_part(message, content)
    return content


def headed(headers: Mapping[str, str]) -> Content:
    """A mail's content, as far as its headers."""
    lines = [f"{name}: {' '.join(value.split())}" for name, value in headers.items() if value]
    return Content([Paragraph("\n".join(lines), heading=headers["Subject"])])


def add_body(content: Content, body: Content) -> None:
    if any(paragraph.text.lstrip().startswith("-----BEGIN PGP MESSAGE-----") for paragraph in body.paragraphs):
        raise encrypted()
    content.paragraphs += body.paragraphs
    content.unread_pages += body.unread_pages
    content.unread_parts += body.unread_parts
    content.notes += body.notes
    content.attachments += body.attachments


def add_sealed(content: Content, data: bytes) -> None:
    """S/MIME gives one type to mail that is encrypted and to mail that is only signed."""
    inner = signed_mail(data)
    if inner is None:
        raise encrypted()
    content.notes.append(UNCHECKED_SIGNATURE)
    _read_part(message_from_bytes(inner, policy=policy.default), content)


def encrypted() -> ForkReduceError:
    return ForkReduceError("It is encrypted. Save a decrypted copy from your mail program.", code="encrypted_file")


def file_name(name: str | None, media_type: str) -> str:
    """An attachment's name, with a suffix from its type where it has none."""
    name = name or "attachment"
    if re.search(r"\.\w{1,8}$", name) and media_type != "message/rfc822":
        return name
    suffix = _SUFFIXES.get(media_type) or mimetypes.guess_extension(media_type) or ""
    return name.removesuffix(suffix) + suffix


def _header(message: EmailMessage, name: str) -> str:
    text = ", ".join(map(str, message.get_all(name, [])))
    # A header sent as bare UTF-8 comes back as escapes.
    return text.encode(errors="surrogateescape").decode(errors="replace")


def _read_part(part: EmailMessage, content: Content) -> None:
    kind = part.get_content_type()
    if kind == "multipart/encrypted":
        raise encrypted()
    if any(type(defect).__name__ in _CUT_OFF for defect in part.defects):
        content.unread_parts.append("The mail is cut off, so its end was not read.")
    if kind.startswith("multipart/"):
        for inner in _shown_parts(part):
            _read_part(inner, content)
    elif _SEALED.fullmatch(kind):
        add_sealed(content, _bytes(part))
    elif SIGNATURE.fullmatch(kind):
        content.notes.append(UNCHECKED_SIGNATURE)
    elif kind == "text/html" and _is_body(part):
        add_body(content, html_content(_text(part)))
    elif kind == "text/plain" and _is_body(part):
        add_body(content, Content(text_paragraphs(_text(part))))
    else:
        is_inline = kind.startswith("image/") and not part.is_attachment()
        content.attachments.append(Attachment(file_name(part.get_filename(), kind), _bytes(part), is_inline))


def _shown_parts(part: EmailMessage) -> list[EmailMessage]:
    """Of several forms of one text, a mail program shows the richest that it knows, which stands last."""
    parts = cast("list[EmailMessage]", list(part.iter_parts()))
    if part.get_content_subtype() != "alternative":
        return parts
    known = [each for each in parts if each.is_multipart() or each.get_content_subtype() in ("plain", "html")]
    return [each for each in known if _bytes(each).strip()][-1:] or parts


def _is_body(part: EmailMessage) -> bool:
    return not part.is_attachment() and not part.get_filename()


def _bytes(part: EmailMessage) -> bytes:
    if part.is_multipart():
        inner = cast("list[EmailMessage]", part.get_payload())
        return b"".join(each.as_bytes(policy=policy.default.clone(refold_source="none")) for each in inner)
    return cast("bytes", part.get_payload(decode=True))


def _text(part: EmailMessage) -> str:
    data = _bytes(part)
    charset = part.get_content_charset("ascii")
    try:
        # Mail programs, like browsers, take Latin-1 to mean its Windows form, which has the euro sign.
        return data.decode("cp1252" if charset == "iso-8859-1" else charset)
    except (LookupError, UnicodeError):
        return decode_text(data)

"""Outlook's .msg files."""

from __future__ import annotations

from dataclasses import replace
from email import message_from_string, policy
from email.utils import format_datetime
from functools import partial

from compressed_rtf import decompress
from oxmsg import Message
from oxmsg.attachment import Attachment as OutlookAttachment
from oxmsg.storage import Storage

from ..content import Attachment, Content
from ..damage import refusing_damage
from ..html.reader import html_content
from ..office.rtf import read_rtf
from ..text import text_paragraphs
from .eml import SIGNATURE, UNCHECKED_SIGNATURE, add_body, add_sealed, encrypted, file_name, headed, read_eml

# Property numbers, from Microsoft's [MS-OXPROPS] specification.
_TRANSPORT_HEADERS, _RECIPIENT_TYPE, _RTF_BODY, _SHORT_NAME, _CONTENT_ID = 0x007D, 0x0C15, 0x1009, 0x3704, 0x3712
_RECIPIENT_TYPES = {"To": 1, "Cc": 2, "Bcc": 3}
_INNER_MAIL = "__substg1.0_3701000D"
_PROPERTIES = "__properties_version1.0"


@refusing_damage("an Outlook mail")
def read_msg(data: bytes) -> Content:
    return _content(Message.load(data))


def _content(message: Message) -> Content:
    kinds = {attachment.mime_type for attachment in message.attachments}
    if "application/pgp-encrypted" in kinds:
        raise encrypted()
    content = headed(_headers(message))
    if message.message_class.lower() == "ipm.note.smime":
        add_sealed(content, b"".join(each.file_bytes or b"" for each in message.attachments))
        return content
    add_body(content, _body(message))
    for attachment in message.attachments:
        _add_attachment(attachment, content)
    return content


def _headers(message: Message) -> dict[str, str]:
    """The date is the sender's own where the mail kept it, since the day may differ in UTC."""
    sent = message_from_string(message.properties.str_prop_value(_TRANSPORT_HEADERS) or "", policy=policy.default)
    headers = {"From": str(sent["From"] or message.sender or "")}
    for name, kind in _RECIPIENT_TYPES.items():
        people = [each for each in message.recipients if each.properties.int_prop_value(_RECIPIENT_TYPE) == kind]
        headers[name] = ", ".join(f"{each.name} <{each.email_address}>" for each in people)
    headers["Date"] = str(sent["Date"] or (message.sent_date and format_datetime(message.sent_date)) or "")
    headers["Subject"] = message.subject
    return {name: value.replace("\0", "") for name, value in headers.items()}


def _body(message: Message) -> Content:
    """The plain text comes last, since it loses tables and what is struck out."""
    if html := message.html_body:
        return html_content(html)
    if rtf := message.properties.binary_prop_value(_RTF_BODY):
        body = read_rtf(decompress(rtf))
        if body.paragraphs:
            return body
    return Content(text_paragraphs(message.body or ""))


def _add_attachment(attachment: OutlookAttachment, content: Content) -> None:
    properties, kind = attachment.properties, attachment.mime_type or ""
    name = file_name((attachment.file_name or properties.str_prop_value(_SHORT_NAME) or "").strip("\0"), kind)
    if SIGNATURE.match(kind):
        content.notes.append(UNCHECKED_SIGNATURE)
    elif inner := _inner_mail(attachment):
        label = f"{inner.subject.replace('/', ' ') or 'attachment'}.msg"
        content.attachments.append(Attachment(label, partial(_inner_content, inner)))
    elif attachment.file_bytes is None:
        content.unread_parts.append(f"{name} was not read. It is a link or an embedded object, not a file.")
    elif kind.startswith("multipart/signed"):
        # Outlook keeps a signed mail's body and files as they arrived, in one attachment.
        add_body(content, read_eml(attachment.file_bytes))
    else:
        is_inline = kind.startswith("image/") and bool(properties.str_prop_value(_CONTENT_ID))
        content.attachments.append(Attachment(name, attachment.file_bytes, is_inline))


def _inner_mail(attachment: OutlookAttachment) -> Message | None:
    """oxmsg has no call for a mail inside a mail, which differs only in lacking 8 bytes before its properties."""
    folder: Storage = attachment._storage  # type: ignore[assignment]
    for inner in folder.storages:
        if inner.name == _INNER_MAIL and any(stream.name == _PROPERTIES for stream in inner.streams):
            streams = [
                replace(stream, bytes_=bytes(8) + stream.bytes_) if stream.name == _PROPERTIES else stream
                for stream in inner.streams
            ]
            return Message(replace(inner, streams=tuple(streams)))
    return None


@refusing_damage("an Outlook mail")
def _inner_content(message: Message) -> Content:
    return _content(message)

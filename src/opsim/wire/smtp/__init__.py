"""SMTP: the journal and the faults around aiosmtpd, which loads with the first connection."""

from opsim.wire.smtp.messages import SEND, SMTP, Message
from opsim.wire.smtp.server import MailServer

__all__ = ["SEND", "SMTP", "MailServer", "Message"]
